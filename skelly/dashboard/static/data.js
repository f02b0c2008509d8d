// Where data comes from: the JSON inside a report file, or the server.
(() => {
  "use strict";

  const FLOATS = { nan: NaN, inf: Infinity, "-inf": -Infinity };
  const IDS_PER_REQUEST = 200;
  const POLL_MS = 1000;

  // A walk is several times quicker than a JSON.parse reviver, which is called for each number.
  function decode(value) {
    if (Object.hasOwn(value, "$float")) return FLOATS[value.$float];
    if (Object.hasOwn(value, "$int")) return Number(value.$int);
    for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
      if (value[key] !== null && typeof value[key] === "object") value[key] = decode(value[key]);
    }
    return value;
  }

  /** A key of the user's choosing, which may be named like something that objects inherit. */
  Skelly.own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : undefined);

  function fromFile(file) {
    return {
      live: false,
      overview: async () => file.overview,
      async verdict(metric, mode) {
        const verdict = Skelly.own(file.verdicts, metric);
        return verdict?.mode === mode ? verdict : null;
      },
      async curves(metric, ids) {
        const curves = Skelly.own(file.curves, metric);
        return Object.fromEntries(
          ids.map((id) => [id, Skelly.own(curves, id)]).filter(([, curve]) => curve),
        );
      },
      detail: async (id) => Skelly.own(file.details, id) ?? null,
      sourceDiff: async () => null,
    };
  }

  async function get(route, query = {}) {
    const given = Object.entries(query).filter(([, value]) => (value ?? null) !== null);
    const response = await fetch(`api/${route}?${new URLSearchParams(given)}`);
    if (response.status === 204) return null;
    if (!response.ok) throw new Error((await response.text()) || response.statusText);
    return decode(await response.json());
  }

  function fromServer() {
    let latest;
    return {
      live: true,
      overview: async () => (latest ??= await get("overview")),
      verdict: (metric, mode) => get("verdict", { metric, mode }),
      async curves(metric, ids, options = {}) {
        const requests = [];
        for (let start = 0; start < ids.length; start += IDS_PER_REQUEST) {
          const trials = ids.slice(start, start + IDS_PER_REQUEST).join(",");
          requests.push(get("curves", { metric, trials, ...options }));
        }
        return Object.assign({}, ...(await Promise.all(requests)));
      },
      detail: (id) => get("trial", { id }),
      sourceDiff: (a, b) => get("diff", { a, b }),
      async watch(onChange, onConnection) {
        for (;;) {
          await new Promise((resolve) => setTimeout(resolve, POLL_MS));
          if (document.hidden) continue;
          const changed = await get("overview", { since: latest.version }).catch(() => undefined);
          onConnection(changed !== undefined);
          if (changed) onChange((latest = changed));
        }
      },
    };
  }

  const embedded = document.getElementById("data");
  Skelly.data = embedded ? fromFile(decode(JSON.parse(embedded.textContent))) : fromServer();
})();
