// Uses a page of `--explain` through its controls, and looks only at what is drawn.
function checkOnLoad(scenario, hostile) {
  const faults = [];
  let checks = 0;
  const check = (holds, claim) => holds ? checks++ : faults.push(claim);
  addEventListener("error", event => faults.push(`error: ${event.message ?? "a resource"}`), true);
  addEventListener("securitypolicyviolation", event => faults.push(`request for ${event.blockedURI}`));
  window.alert = () => faults.push("the program's text ran");

  const all = selector => [...document.querySelectorAll(selector)];
  const one = selector => document.querySelector(selector);
  const shown = selector => all(selector).filter(it => it.getBoundingClientRect().height > 0);
  const texts = selector => shown(selector).map(it => it.textContent);
  const showsText = (selector, part) => texts(selector).some(text => text.includes(part));
  const colourOf = element => getComputedStyle(element).backgroundColor;
  const mark = row => getComputedStyle(row, "::before").content;
  const choosePass = name => all("#stages button").find(it => it.textContent === name).click();

  function chooseCompilation(index) {
    one("#compilations").selectedIndex = index;
    one("#compilations").dispatchEvent(new Event("change"));
  }

  function chooseLoop(line) {
    chooseCompilation(all("option").findLastIndex(it => it.text.includes(`loop at line ${line} `)));
  }

  function checkEveryStage() {
    all("option").forEach((option, index) => {
      chooseCompilation(index);
      for (const button of all("#stages button")) {
        button.click();
        const labels = texts("#ir .label:not(.old)").map(text => text.match(/\w+/)[0]);
        const stage = `${button.textContent} of compilation ${index}`;
        check(button.getAttribute("aria-pressed") === "true", `${stage} is chosen`);
        check(labels.length > 0 && `${texts("#graph text")}` === `${labels}`, `${stage} has its blocks drawn`);
        check(one("#graph svg").outerHTML.match(/NaN|undefined/) === null, `${stage} is laid out`);
        const arrows = all("#graph svg > path:not(.passing, .back)").length;
        check(arrows === labels.length - 1, `${stage} has an arrow to each block`);
      }
    });
  }

  function checkChanges() {
    choosePass("input");
    check(shown("#ir :is(.new, .old, .shifted)").length === 0, "the input has no changes");
    choosePass("simplify");
    check(shown("#ir .new").some(row => mark(row).includes("+")), "a rewrite adds lines");
    choosePass("alloc-sink");
    const gone = shown("#ir .old.removed");
    check(gone.some(row => mark(row).includes("-") && row.textContent.includes("alloc[")), "an allocation goes");
    check(shown("#graph path.back").length > 0, "the loop has its back edge");
    check(shown("#ir .metadata").length === 0, "frame states are hidden");
    one("#metadata").click();
    check(showsText("#ir .metadata", "frame "), "frame states can be shown");
  }

  function checkFates() {
    const objects = { removed: `{["\x3c/script>\x3c!--"] = i}`, moved: "{i}", tenured: "{next = list}", kept: "{}" };
    check(new Set(Object.keys(objects).map(fate => colourOf(one(`header .${fate}`)))).size === 4, "fates differ");
    for (const [fate, text] of Object.entries(objects)) {
      const hasColour = it => colourOf(it) === colourOf(one(`header .${fate}`));
      check(shown("#source span").some(it => it.textContent === text && hasColour(it)), `${fate} in the source`);
      check(shown("#ir div").some(hasColour), `${fate} in the IR`);
      check(shown("#allocations td").some(it => it.textContent === fate && hasColour(it)), `${fate} in the table`);
    }
    one("#allocations .moved").click();
    check(showsText("#source .chosen", "local rare"), "a row finds its line");
    one("#source span.kept").click();
    check(showsText("#ir .chosen", "alloc["), "a line finds its instructions");
  }

  function checkExits() {
    const rows = all("#exits tr:has(td)").map(row => [...row.cells].map(it => it.textContent));
    const total = rows.reduce((sum, [count]) => sum + Number(count), 0);
    check(total > 1 && one("option:checked").text.endsWith(`exits taken: ${total}`), "exits add up");
    check(rows.some(([count, , , rebuilt]) => count > 1 && rebuilt.includes("a table {\x3c/script>")), "an exit rebuilds");
    check(shown("#source [data-exits]").length > 0, "exits are in the source");
  }

  const scenarios = {
    lua() {
      checkEveryStage();
      chooseLoop(3);
      check(all("#allocations td").length === 0, "another compilation has other allocations");
      chooseLoop(5);
      checkChanges();
      checkFates();
      checkExits();
      check(showsText("#source div", `"é ${hostile}"`), "a string is text");
      check(texts("#source h2").filter(text => text.includes(hostile)).length === 2, "names of chunks are text");
    },
    sir() {
      checkEveryStage();
      for (const place of ["#ir div", "#source div", "#allocations td"]) {
        check(showsText(place, hostile), `a function's name is text in ${place}`);
      }
      check(one("option").text.startsWith(`1. ${hostile}`), "a function's name is text in the list");
    },
    empty() {
      check(showsText("#source h2", "Nothing was compiled"), "it says that nothing was compiled");
    },
  };

  addEventListener("load", () => {
    try {
      scenarios[scenario]();
      check(document.title.endsWith(hostile) && showsText("#title", hostile), "the file's name is text");
    } catch (error) {
      faults.push(error.stack);
    }
    // Errors and refused requests are reported a little later.
    setTimeout(() => {
      check(all("img, [src], [href]").length === 0, "nothing refers to anything else");
      check(performance.getEntriesByType("resource").length === 0, "nothing was loaded");
      document.documentElement.dataset.verdict = faults.length ? `failed: ${faults.join("; ")}` : `passed ${checks} checks`;
    }, 500);
  });
}
