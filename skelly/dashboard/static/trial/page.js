import { h } from "preact";
import { useAddress } from "#core/address.js";

export const TrialPage = () => h("div", { class: "page" }, useAddress().trial);
