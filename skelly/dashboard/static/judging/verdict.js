export const Verdict = () => null;
