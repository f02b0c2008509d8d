// The cards that show a trial's `detail`. Each takes a slot and fills it, or leaves it empty.
(() => {
  "use strict";

  const MACHINE = {
    cpu_percent: "CPU (% of one core)",
    memory_mb: "Memory (MB)",
    gpu_percent: "GPU (%)",
    gpu_memory_mb: "GPU memory (MB)",
  };

  function sizeOf(bytes) {
    const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
    return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
  }

  function error(slot, detail) {
    const { card, text } = Skelly.parts;
    if (detail.error) slot.append(card("What ended it", text("Traceback", detail.error)));
  }

  function alerts(slot, detail) {
    const { card, text, time } = Skelly.parts;
    const dated = (detail.alerts ?? []).map((alert) => {
      const at = alert.iteration === null ? "" : ` (iteration ${alert.iteration})`;
      const details = alert.kind === "failed" ? "" : alert.text; // A traceback has its own card.
      return `${time(alert.written_at)}\n[${alert.level}] ${alert.title}${at}\n${details}`.trim();
    });
    if (dated.length) slot.append(card("Alerts", text("Alerts", dated.join("\n\n"))));
  }

  function notes(slot, detail) {
    const { card, text, time } = Skelly.parts;
    const dated = (detail.notes ?? []).map((note) => `${time(note.written_at)}\n${note.text}`);
    if (dated.length) slot.append(card("Notes", text("Notes", dated.join("\n\n"))));
  }

  function log(slot, detail) {
    const { card, note, text } = Skelly.parts;
    if (!detail.log && !detail.log_is_cut) return;
    const listing = text("Log", detail.log ?? "");
    const notes = detail.log_is_cut ? [note("This is the end of the log. All of it is in the trial’s log.txt.")] : [];
    slot.append(card("Log", ...notes, listing));
    listing.scrollTop = listing.scrollHeight;
  }

  function artifacts(slot, detail) {
    const { el, parts } = Skelly;
    if (!detail.artifacts.length) return;
    const link = ({ name, href }) => (href ? el("a", { href, download: "" }, name) : name);
    const figures = detail.artifacts
      .filter((file) => file.image)
      .map((file) =>
        el("figure", {}, el("img", { src: file.image, alt: file.name, loading: "lazy" }), el("figcaption", {}, link(file))),
      );
    const rows = detail.artifacts.filter((file) => !file.image).map((file) => [link(file), sizeOf(file.size)]);
    const card = parts.card("Artifacts");
    if (figures.length) card.append(el("div", { class: "gallery" }, ...figures));
    if (rows.length) card.append(parts.table(["File", "Size"], rows));
    slot.append(card);
  }

  function checkpoints(slot, detail) {
    const { card, table } = Skelly.parts;
    const rows = detail.checkpoints.map(({ path, iteration, monitor, value }) => [
      String(iteration),
      monitor ? `${monitor} ${Skelly.format(value)}` : "",
      path,
    ]);
    if (rows.length) slot.append(card("Checkpoints", table(["Iteration", "Monitored", "Path"], rows)));
  }

  function machine(slot, { machine: samples, trial_id: id }) {
    const columns = Object.keys(MACHINE).filter((column) => samples?.[column]?.length);
    if (!columns.length) return;
    const charts = Skelly.el("div", { class: "charts" });
    slot.append(Skelly.el("h2", {}, "Machine use"), charts);
    for (const column of columns) {
      const series = [{ label: MACHINE[column], color: Skelly.color(id), x: samples.time, y: samples[column] }];
      Skelly.lineChart(charts, { title: MACHINE[column], xLabel: "time (s)", series });
    }
  }

  /** How and where a trial ran, as text by label. */
  function origin({ command, cwd, git, python, skelly, platform, host, cpu_count: cpus, gpus }) {
    const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
    const facts = {
      Command: command?.map(quoted).join(" "),
      Folder: cwd,
      Commit: git?.commit && `${git.commit}${git.dirty ? ", with uncommitted changes" : ""}`,
      Branch: git?.branch,
      Remote: git?.remote,
      Python: python,
      skelly,
      Platform: platform,
      Host: host,
      CPUs: cpus,
      GPUs: gpus?.join(", "),
    };
    return Object.fromEntries(Object.entries(facts).filter(([, value]) => value));
  }

  function provenance(slot, detail) {
    const { el, parts } = Skelly;
    if (!detail.provenance) return;
    const listed = (values) => parts.table(null, Object.entries(values).map(([name, value]) => [name, String(value)]));
    const card = parts.card("Provenance", listed(origin(detail.provenance)));
    const { packages, environment, source } = detail.provenance;
    const folded = { Packages: packages, Environment: environment, "Source files": source?.files };
    for (const [title, values] of Object.entries(folded)) {
      const count = Object.keys(values ?? {}).length;
      if (count) card.append(el("details", {}, el("summary", {}, `${title} (${count})`), listed(values)));
    }
    slot.append(card);
  }

  function attempts(slot, detail) {
    const { card, exact, status, table, time } = Skelly.parts;
    if ((detail.attempts?.length ?? 0) < 2) return;
    const change = ([name, values]) => `${name}: ${"from" in values ? exact(values.from) : "not set"} → ${exact(values.to)}`;
    const rows = detail.attempts.map((attempt) => [
      String(attempt.number),
      status(attempt.status),
      time(attempt.started_at),
      Object.entries(attempt.changed_params ?? {}).map(change).join(", "),
      attempt.error?.trim().split("\n").at(-1) ?? "",
    ]);
    slot.append(card("Attempts", table(["Attempt", "Status", "Started", "Changed", "Error"], rows)));
  }

  Skelly.records = { cards: { error, alerts, notes, artifacts, log, checkpoints, machine, attempts, provenance }, origin };
})();
