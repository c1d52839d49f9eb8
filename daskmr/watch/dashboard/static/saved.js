// Shows the jobs that `daskmr history --html` wrote into the page.

import { parse, show } from "page";

const { jobs } = parse(document.getElementById("saved").textContent);
document.title = `daskmr: ${jobs[0]?.name ?? "no jobs"}`;
addEventListener("hashchange", () => show(jobs, "saved"));
show(jobs, "saved");
