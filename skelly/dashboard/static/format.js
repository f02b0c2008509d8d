// Values and trials as short text.
(() => {
  "use strict";

  function formatNumber(value) {
    if (Number.isNaN(value)) return "NaN";
    if (!Number.isFinite(value)) return value > 0 ? "∞" : "-∞";
    const size = Math.abs(value);
    if (Number.isInteger(value) && size < 1e15) return String(value);
    if (size < 1e-4 || size >= 1e7) return Number(value.toPrecision(4)).toExponential();
    return String(size >= 1000 ? Number(value.toFixed(1)) : Number(value.toPrecision(4)));
  }

  Skelly.format = (value) => {
    if (value === null || value === undefined) return "–";
    if (typeof value === "number") return formatNumber(value);
    return typeof value === "object" ? JSON.stringify(value) : String(value);
  };

  /** Like format, but with trailing zeros, so that a column of measurements lines up. */
  Skelly.measurement = (value) => {
    const size = Math.abs(value);
    const plain = size >= 1e-4 && size < 1000 && !Number.isInteger(value);
    return plain ? value.toPrecision(4) : Skelly.format(value);
  };

  Skelly.duration = (seconds) => {
    if (!Number.isFinite(seconds)) return "–";
    if (seconds < 59.5) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
    const whole = Math.round(seconds);
    const minutes = Math.floor(whole / 60);
    if (minutes < 60) return `${minutes} min ${whole % 60} s`;
    return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  };

  Skelly.count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

  /** The trial's name, or else the random end of its id, which every command accepts. */
  Skelly.label = (trial) => trial.name || trial.trial_id.split("-").pop();

  Skelly.describe = (params) =>
    Object.entries(params)
      .filter(([, value]) => value !== null)
      .map(([name, value]) => `${name}=${Skelly.format(value)}`)
      .join(" ");
})();
