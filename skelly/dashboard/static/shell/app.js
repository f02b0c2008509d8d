import { h } from "preact";

export function App() {
  return h("main", { id: "page" }, "skelly");
}
