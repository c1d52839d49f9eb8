// Asks for jobs.json twice a second, and shows the job in the address's fragment, or else the newest.

import { update } from "./dom.js";
import * as panels from "./panels.js";

const INTERVAL_MS = 500;

const element = (id) => document.getElementById(id);
let jobs = [];
let latestRequest = 0;

/** Counters are exact, even those too large for a JavaScript number. */
function exact(key, value, context) {
  const large = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return large && /^-?\d+$/.test(context?.source) ? BigInt(context.source) : value;
}

/** A section with nothing to show is hidden. */
function fill(id, children) {
  update(element(id), children);
  element(id).closest("section").hidden = !children.length;
}

function render() {
  const job = jobs.find((one) => one.counters);
  element("empty").hidden = Boolean(job);
  element("jobs-panel").hidden = element("job").hidden = !job;
  if (!job) return;
  const running = jobs.filter((one) => one.state === "running").length;
  const unlisted = job.failed_attempts > job.failures.length;
  element("jobs-note").textContent = `${running} running, ${jobs.length - running} recent`;
  element("failures-note").textContent = unlisted ? `the last ${job.failures.length} of ${job.failed_attempts}` : "";
  update(element("jobs"), panels.jobList(jobs, job));
  update(element("heading"), panels.heading(job));
  update(element("error"), panels.error(job));
  fill("phases", panels.phases(job));
  fill("counters", panels.counters(job, element("filter").value));
  fill("partitions", panels.partitions(job));
  fill("failures", panels.failures(job));
  fill("running", panels.tasks(job.running_tasks));
  fill("slowest", panels.tasks(job.slowest_tasks));
}

async function refresh() {
  const request = ++latestRequest;
  let answer = null;
  try {
    const response = await fetch(`mapreduce/jobs.json?job=${encodeURIComponent(location.hash.slice(1))}`);
    answer = JSON.parse(await response.text(), exact);
  } catch {
    // The notice says so, and the next request may get through.
  }
  if (request !== latestRequest) return;
  element("offline").hidden = Boolean(answer);
  jobs = answer?.jobs ?? jobs;
  render();
}

async function poll() {
  const started = performance.now();
  try {
    if (!document.hidden) await refresh();
  } finally {
    // A large answer is asked for less often, so that the page never keeps the scheduler busy.
    setTimeout(poll, Math.min(Math.max(INTERVAL_MS, 4 * (performance.now() - started)), 10 * INTERVAL_MS));
  }
}

document.title = "Dask: MapReduce";
document.querySelector(".navbar a[href='mapreduce']")?.closest("li").classList.add("active");
element("filter").addEventListener("input", render);
addEventListener("hashchange", refresh);
poll();
