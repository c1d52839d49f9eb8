// Each function turns a part of jobs.json into the elements of one panel.

import { h } from "./dom.js";
import { bytes, clock, compact, duration, percent, whole } from "./format.js";

const FRAMEWORK = "Map-Reduce Framework";
const MOST_COUNTER_ROWS = 500;
const MOST_COLUMNS = 100;
// A partition stands out when it is this many times the median.
const SKEWED = 3;

const badge = (job) => h(`span.badge.${job.state}`, {}, job.state);
const number = (text) => h("td.number", {}, text);
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

function bar(kind, fraction) {
  const attributes = { role: "progressbar", "aria-valuenow": Math.floor(fraction * 100) };
  return h(`div.bar.${kind}`, attributes, h("div", { style: `width: ${fraction * 100}%` }));
}

/** A heading that starts with ">" is over numbers. */
function table(headings, rows) {
  const cells = headings.map((text) => (text[0] === ">" ? h("th.number", {}, text.slice(1)) : h("th", {}, text)));
  return h("table", {}, h("thead", {}, h("tr", {}, cells)), h("tbody", {}, rows));
}

export function jobList(jobs, shown) {
  return jobs.map((job) =>
    h(
      job === shown ? "a.job.shown" : "a.job",
      { href: `#${job.id}` },
      h("div.line", {}, h("span.name", { title: job.name }, job.name), badge(job)),
      h("div.line.note", {}, h("span", {}, clock(job.started)), h("span", {}, duration(job.seconds))),
      job.state === "running" ? bar("thin", job.progress) : null,
    ),
  );
}

export function heading(job) {
  const facts = `started ${clock(job.started)} · ${duration(job.seconds)} elapsed`;
  const json = h("a.note", { href: `mapreduce/jobs.json?job=${job.id}` }, "JSON");
  return [h("h1", {}, job.name), badge(job), h("span.note", {}, facts), json];
}

export const error = (job) => (job.error ? [h("pre.error", {}, job.error)] : []);

function throughput(phase) {
  const rates = [];
  if (phase.bytes) rates.push(`${bytes(phase.bytes_per_second)}/s`);
  if (phase.records) rates.push(`${compact(phase.records_per_second)} records/s`);
  if (!rates.length && phase.done && phase.seconds) rates.push(`${compact(phase.done / phase.seconds)} tasks/s`);
  return rates.join(" · ");
}

export function phases(job) {
  const rows = job.phases.map((phase) =>
    h(
      "tr",
      {},
      h("td.step", { title: phase.step }, phase.step),
      h("td", {}, phase.phase),
      h("td.wide", {}, bar(phase.phase || "plain", phase.progress)),
      number(percent(phase.progress)),
      number(`${whole(phase.done)} / ${whole(phase.tasks)}`),
      number(phase.running ? whole(phase.running) : ""),
      h("td.number.bad", {}, phase.failed_attempts ? whole(phase.failed_attempts) : ""),
      number(throughput(phase)),
      number(phase.seconds ? duration(phase.seconds) : ""),
      number(phase.seconds_left ? duration(phase.seconds_left) : ""),
    ),
  );
  const headings = ["Step", "Phase", "", "", ">Tasks", ">Running", ">Failed", ">Throughput", ">Elapsed", ">Left"];
  return [table(headings, rows)];
}

export function counters(job, filter) {
  const groups = Object.entries(job.counters).sort(([a], [b]) => (a === FRAMEWORK) - (b === FRAMEWORK));
  const wanted = filter.toLowerCase();
  const bodies = [];
  let [room, hidden] = [MOST_COUNTER_ROWS, 0];
  for (const [group, values] of groups) {
    const matches = Object.entries(values).filter(([name]) => `${group} ${name}`.toLowerCase().includes(wanted));
    const shown = group === FRAMEWORK ? matches.slice(0, MOST_COUNTER_ROWS) : matches.slice(0, Math.max(room, 0));
    room -= shown.length;
    hidden += matches.length - shown.length;
    if (!shown.length) continue;
    const rows = shown.map(([name, value]) => h("tr", {}, h("td.text", {}, name), number(whole(value))));
    bodies.push(h("tbody", {}, h("tr", {}, h("th.text", { colspan: 2 }, group)), rows));
  }
  const note = hidden ? `${whole(hidden)} more. Type in the filter to find one.` : bodies.length ? "" : "None.";
  return [h("table", {}, bodies), h("p.note", {}, note)];
}

function histogram({ step, records }) {
  const sorted = records.filter((size) => size !== null).sort((a, b) => a - b);
  const [median, largest] = [sorted[(sorted.length - 1) >> 1], sorted.at(-1)];
  // With many partitions a column stands for several, and shows the largest, so no straggler is hidden.
  const width = Math.ceil(records.length / MOST_COLUMNS);
  const columns = [];
  for (let first = 0; first < records.length; first += width) {
    const some = records.slice(first, first + width).map((size) => size ?? 0);
    const size = Math.max(...some);
    const title = `partition ${first + some.indexOf(size)}: ${plural(size, "record")}`;
    const skewed = size > 0 && size >= SKEWED * median;
    columns.push(h(skewed ? "div.skewed" : "div", { title, style: `height: ${(100 * size) / largest}%` }));
  }
  const ratio = median ? ` (${compact(largest / median)} × the median)` : "";
  const started = sorted.length < records.length ? `${whole(sorted.length)} of ` : "";
  const facts = `${started}${plural(records.length, "partition")} · median ${whole(median)} · largest ${whole(largest)}${ratio}`;
  const caption = h("figcaption.line", {}, h("span.name", {}, step), h("span.note", {}, facts));
  return h("figure", {}, h("div.histogram", {}, columns), caption);
}

export const partitions = (job) => job.reduce_partitions.filter((step) => step.records.some(Boolean)).map(histogram);

/** The end of a path says the most, so a long one is cut on the left. */
const split = (task) => h("td.split", { title: task.split ?? "" }, h("bdi", {}, task.split ?? ""));

export function failures(job) {
  return job.failures.toReversed().map((failure) => {
    const where = [failure.split, `on ${failure.worker}`, `after ${duration(failure.seconds)}`];
    const summary = h(
      "summary",
      {},
      h("b", {}, failure.task),
      " ",
      h("span.bad", {}, failure.error.split("\n")[0]),
      h("div.note", {}, where.filter(Boolean).join(" · ")),
    );
    return h("details", {}, summary, h("pre.error", {}, failure.error));
  });
}

export function tasks(list) {
  if (!list.length) return [];
  const withStatus = list.some((task) => task.status);
  const rows = list.map((task) =>
    h(
      "tr",
      {},
      h("td.step", { title: task.task }, task.task),
      h("td.time", {}, bar(task.running ? "thin" : "thin.plain", task.seconds / (list[0].seconds || 1))),
      number(duration(task.seconds)),
      number(task.records ? whole(task.records) : ""),
      split(task),
      withStatus ? h("td.status", { title: task.status ?? "" }, task.status ?? "") : null,
      h("td", {}, task.worker.replace(/^\w+:\/\//, "")),
    ),
  );
  return [table(["Task", "", ">Time", ">Records", "Input", ...(withStatus ? ["Status"] : []), "Worker"], rows)];
}
