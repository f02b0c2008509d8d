/** @type {import("#core/source.js").Offline} */
export const offline = {};
