/** @param {{trial: import("#core/study.js").Trial}} _props */
export function TrialEditor(_props) {
  return null;
}
