// The one global. Every other file adds to it, and uses the others' parts only at call time.
const Skelly = { pages: {} };
