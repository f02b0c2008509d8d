// The view, kept in the URL's hash so that a link or a reload shows the same thing.
(() => {
  "use strict";

  const read = () => ({
    page: "overview",
    ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))),
  });
  let listener;

  Skelly.state = read();

  /** A link to the view with these changes. Null or empty removes a key. */
  Skelly.href = (changes) => {
    const entries = Object.entries({ ...Skelly.state, ...changes }).filter(
      ([, value]) => value !== null && value !== undefined && String(value) !== "",
    );
    return `#${new URLSearchParams(entries)}`;
  };

  /** Record changes that the caller has shown itself, without drawing the page again. */
  Skelly.remember = (changes) => {
    const movesOn = changes.page && changes.page !== Skelly.state.page;
    history[movesOn ? "pushState" : "replaceState"](null, "", Skelly.href(changes));
    Skelly.state = read();
  };

  Skelly.update = (changes) => {
    Skelly.remember(changes);
    listener();
  };

  /** A link whose address is renewed before use, since the view may have changed under it. */
  Skelly.link = (changes, attributes, ...children) => {
    const link = Skelly.el("a", { ...attributes, href: Skelly.href(changes) }, ...children);
    for (const event of ["pointerdown", "focus", "click"]) {
      link.addEventListener(event, () => link.setAttribute("href", Skelly.href(changes)));
    }
    return link;
  };

  Skelly.onState = (onChange) => {
    listener = onChange;
    addEventListener("hashchange", () => {
      Skelly.state = read();
      listener();
    });
  };
})();
