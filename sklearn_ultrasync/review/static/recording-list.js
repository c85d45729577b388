"use strict";
// The list of recordings: filtering, navigation, decisions and undo. The server's report is
// authoritative.

const LIST_PAGE_SIZE = 60;
const PREFETCH_COUNT = 2;
const HTTP_CONFLICT = 409;

function needsDecision(row) {
  if (row.state === "unreadable") return false;
  return row.state === "look" || row.lapsed || Boolean(row.conflict);
}

/** A row has the fields of Review.get_summary, and `has_varying_offset`. */
class RecordingList {
  rows = [];
  currentRow = null;
  /** The server's Review.version that `rows` corresponds to. */
  version = null;
  reportPath = "";
  defaultOutputDirectory = "";
  /**
   * Fulfilled when all decisions are sent. Each save is chained to it, which keeps them in order.
   */
  pendingSaves = Promise.resolve();
  pendingSaveCount = 0;
  /** The [name, description] of each state. */
  #states = {};
  #suggestAdaptation = false;
  /** The rows of the filter "queue". None is ever removed, so that the list does not shift. */
  #queuedIndices = new Set();
  /** Entries {index, decision} with the previous decision. They survive a page reload. */
  #undoStack = JSON.parse(sessionStorage.getItem(location.pathname) ?? "[]");
  /** The Editor of each recording with unsaved edits, by index. */
  #drafts = new Map();
  /** The Editor that each entry of the undo stack was decided with. */
  #undoDrafts = new WeakMap();
  /** Whether the open recording's decision has been changed in another tab or program. */
  #wasDecidedElsewhere = false;
  #maxRenderedCount = LIST_PAGE_SIZE;
  #view;
  #onError;

  /** `onError` receives an Error to display, or null to clear it. */
  constructor(recordingView, onError) {
    this.#view = recordingView;
    this.#onError = onError;
    recordingView.onEditorChange = () => this.#handleEditorChange();
  }

  /**
   * Load the rows, and open the one in the URL's fragment or else the first that needs a decision.
   */
  async initialise() {
    await this.reloadRows();
    let row = this.rows.find(({ index }) => `#${index}` === location.hash);
    if (!row && this.#queuedIndices.size === 0) {
      row = this.rows.find(({ state }) => state === "out") ?? this.rows[0];
    }
    if (row && !this.#queuedIndices.has(row.index)) getElement("filter").value = "all";
    this.openRow(row ?? this.rows.find(needsDecision));
  }

  /** Update the rows from the server, without changing their order. */
  async reloadRows() {
    await this.pendingSaves;
    const savesBeforeRequest = this.pendingSaves;
    const response = await sendRequest("rows");
    // A decision during the request makes the response stale. The next poll requests it again.
    if (savesBeforeRequest !== this.pendingSaves) return;
    this.version = response.version;
    this.reportPath = response.report_path;
    this.defaultOutputDirectory = response.output_directory;
    this.#states = response.states;
    this.#suggestAdaptation = response.suggest_adaptation;

    const rowsByIndex = new Map(this.rows.map((row) => [row.index, row]));
    const previousDecision = this.currentRow?.decision;
    for (const row of response.rows) {
      const existingRow = rowsByIndex.get(row.index);
      if (existingRow) this.#updateRow(existingRow, row);
      else this.rows.push(row);
      if (row.asked || row.lapsed || row.conflict) this.#queuedIndices.add(row.index);
    }
    if (this.currentRow?.decision !== previousDecision) {
      this.openRow(this.currentRow, { wasDecidedElsewhere: true });
    }
    this.#render();
  }

  /** Open `row` and prefetch its successors. Without a row, show the completion screen. */
  async openRow(row, { wasDecidedElsewhere = false } = {}) {
    this.#wasDecidedElsewhere = wasDecidedElsewhere;
    this.currentRow = row ?? null;
    history.replaceState(null, "", row ? `#${row.index}` : "#");
    getElement("recording").hidden = !row;
    getElement("finished").hidden = Boolean(row);
    this.#render();
    getElement("list").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
    if (!row) return this.#view.close();
    await this.#view.open(row, this.#drafts.get(row.index));

    const isCurrent = () => this.currentRow === row;
    for (const nextRow of this.#getNextRows().slice(0, PREFETCH_COUNT)) {
      // A prefetch error is reported when that recording is opened.
      if (isCurrent()) await preloadRecording(nextRow.index, Infinity, isCurrent).catch(() => {});
    }
  }

  /**
   * Open the previous (`direction` -1) or the next (1) row. The completion screen follows the last.
   */
  moveSelection(direction) {
    const rows = this.#getFilteredRows();
    const currentIndex = rows.indexOf(this.currentRow);
    let target;
    if (currentIndex >= 0) target = rows[currentIndex + direction];
    else if (direction > 0) target = rows.find(needsDecision) ?? rows[0];
    else target = rows.at(-1);
    if (target || direction > 0) this.openRow(target);
  }

  /** Apply a changed filter or search query, and open the first match. */
  applyFilter() {
    this.currentRow = null;
    this.#maxRenderedCount = LIST_PAGE_SIZE;
    const rows = this.#getFilteredRows();
    this.openRow(rows.find(needsDecision) ?? rows[0]);
  }

  renderNextPage() {
    if (this.#maxRenderedCount >= this.#getFilteredRows().length) return;
    this.#maxRenderedCount += LIST_PAGE_SIZE;
    this.#render();
  }

  /** Save the time map that is playing, after any nudge that is still on its way. */
  async acceptCandidate() {
    const { editor } = this.#view;
    if (!editor || editor.isSearching) return;
    await editor.pendingCommands;
    if (editor !== this.#view.editor) return;
    this.submitDecision(editor.candidate.kind, editor.timeMap);
  }

  /**
   * Decide on the current row, and optimistically open the next. `decision` is "discard", or the
   * kind of the candidate that `timeMap` belongs to. An empty `decision` clears it instead.
   */
  submitDecision(decision, timeMap = null) {
    const row = this.currentRow;
    if (!row || !this.#view.canDecide || (!decision && !row.decision)) return;
    // Space or Enter on the next recording must not activate the same button again.
    document.activeElement.blur();
    const [nextRow] = this.#getNextRows();
    const undoEntry = { index: row.index, decision: row.decision };
    this.#undoStack.push(undoEntry);
    this.#undoDrafts.set(undoEntry, this.#drafts.get(row.index));
    this.#drafts.delete(row.index);
    const save = this.#enqueueSave(row, { decision, time_map: timeMap }, () => {
      this.#undoStack = this.#undoStack.filter((entry) => entry !== undoEntry);
      this.#restoreDraft(undoEntry);
    });
    if (decision) {
      this.openRow(nextRow);
    } else {
      this.#view.close();
      save.then(() => this.openRow(row));
    }
  }

  /** Undo the open recording's last edit, or else the last decision. */
  async undo() {
    const { editor } = this.#view;
    if (editor?.isSearching) return;
    await editor?.pendingCommands;
    if (editor?.hasEdits) return editor.undoEdit();
    const undoEntry = this.#undoStack.pop();
    if (!undoEntry) return;
    const row = this.rows.find(({ index }) => index === undoEntry.index);
    this.#view.close();
    this.#restoreDraft(undoEntry);
    const body = { decision: undoEntry.decision, time_map: null };
    if (await this.#enqueueSave(row, body, () => this.#undoStack.push(undoEntry)))
      this.openRow(row);
  }

  /** Return a description of the recordings that an export would include and exclude. */
  describeExport() {
    const exclusions = [
      { reason: "not yet decided", count: this.#countRows((row) => row.state === "look") },
      {
        reason: "left out by you",
        count: this.#countRows((row) => row.state === "decided" && row.decision === "discard"),
      },
      { reason: "unreadable", count: this.#countRows((row) => row.state === "unreadable") },
    ].filter(({ count }) => count > 0);
    const excludedCount = exclusions.reduce((sum, { count }) => sum + count, 0);
    const includedCount = this.rows.length - excludedCount;
    const summary =
      `The data set will hold ${includedCount} of ${this.rows.length} recordings, ` +
      "in step and with their labels.";
    if (excludedCount === 0) return summary;
    const details = exclusions.map(({ count, reason }) => `${count} ${reason}`).join(", ");
    return `${summary} The others: ${details}.`;
  }

  /** Render a legend and a table of all verdicts, which only the print style sheet displays. */
  renderPrintView() {
    const container = getElement("print-view");
    container.replaceChildren();
    appendElement(container, "h2", {}, `Review of ${this.reportPath}`);
    const legend = Object.values(this.#states).map(
      ([name, description]) => `${name}: ${description}.`,
    );
    appendElement(container, "p", {}, legend.join(" "));
    const table = appendElement(container, "table");
    const headerRow = appendElement(appendElement(table, "thead"), "tr");
    for (const name of ["Recording", "Prompt", "Verdict"]) appendElement(headerRow, "th", {}, name);
    const tableBody = appendElement(table, "tbody");
    for (const row of this.rows.toSorted((a, b) => a.index - b.index)) {
      const tableRow = appendElement(tableBody, "tr");
      for (const text of [row.path, row.prompt, row.headline])
        appendElement(tableRow, "td", {}, text);
    }
  }

  #restoreDraft(undoEntry) {
    const draft = this.#undoDrafts.get(undoEntry);
    if (draft) this.#drafts.set(undoEntry.index, draft);
  }

  #handleEditorChange() {
    const { editor } = this.#view;
    if (editor?.hasEdits) this.#drafts.set(editor.recording.index, editor);
    else if (editor) this.#drafts.delete(editor.recording.index);
    this.#renderUndoButton();
    this.#renderConflict();
  }

  /** Copy the server's `update` to `row`. A decision from elsewhere cannot be undone here. */
  #updateRow(row, update) {
    const hasOtherDecision = row.decision !== update.decision;
    if (hasOtherDecision || row.headline !== update.headline) Recording.invalidate(row.index);
    if (hasOtherDecision) {
      this.#undoStack = this.#undoStack.filter(({ index }) => index !== row.index);
    }
    Object.assign(row, update);
  }

  #countRows(predicate) {
    return this.rows.filter(predicate).length;
  }

  /** Return the rows that match the search query and either pass the filter or are current. */
  #getFilteredRows() {
    const filter = getElement("filter").value || "queue";
    const passesFilter = (row) => {
      if (filter === "all") return true;
      if (filter === "queue") return this.#queuedIndices.has(row.index);
      if (filter === "varying") return row.has_varying_offset;
      return row.state === filter;
    };
    const matchesQuery = makeRowPredicate(getElement("search").value);
    return this.rows.filter(
      (row) => (row === this.currentRow || passesFilter(row)) && matchesQuery(row),
    );
  }

  /**
   * Return the rows that follow the current one. The filter "queue" wraps around and skips decided
   * rows.
   */
  #getNextRows() {
    const rows = this.#getFilteredRows();
    const currentIndex = rows.indexOf(this.currentRow);
    const laterRows = rows.slice(currentIndex + 1);
    if (getElement("filter").value !== "queue") return laterRows;
    const earlierRows = rows.slice(0, Math.max(currentIndex, 0));
    return [...laterRows, ...earlierRows].filter(needsDecision);
  }

  /**
   * Update `row` now and save it after earlier saves. On failure, restore and reopen it and call
   * `onRollback`. Return a promise of whether it was saved.
   */
  #enqueueSave(row, body, onRollback) {
    const { state, decision, lapsed } = row;
    if (body.decision)
      Object.assign(row, { state: "decided", decision: body.decision, lapsed: false });
    getElement("save-status").textContent = "Saving\u2026";
    this.pendingSaveCount++;
    this.pendingSaves = this.pendingSaves.then(async () => {
      const url = `recordings/${row.index}/decision`;
      let isSaved = false;
      try {
        Object.assign(row, await sendRequest(url, { ...body, revision: row.revision }));
        isSaved = true;
        getElement("save-status").textContent = `\u2713 Saved: ${row.prompt || row.path}`;
        this.#onError(null);
        Recording.invalidate(row.index);
        if (body.decision && this.currentRow === row && this.#view.isReady) this.openRow(row);
      } catch (error) {
        Object.assign(row, { state, decision, lapsed });
        onRollback();
        getElement("save-status").textContent = "Not saved";
        const saveError = new Error(`The decision on ${row.path} was not saved. ${error.message}`);
        this.#onError(saveError);
        this.openRow(row);
        // The next poll loads the other decision, even if it has seen this version.
        if (error.cause === HTTP_CONFLICT) this.version = null;
      }
      this.pendingSaveCount--;
      sessionStorage.setItem(location.pathname, JSON.stringify(this.#undoStack));
      this.#render();
      return isSaved;
    });
    return this.pendingSaves;
  }

  #render() {
    const undecidedCount = this.#countRows(needsDecision);
    this.#renderUndoButton();
    this.#renderConflict();
    getElement("export").classList.toggle("primary", undecidedCount === 0);
    getElement("adapt").hidden = !(
      this.#suggestAdaptation && undecidedCount > this.#queuedIndices.size / 2
    );
    this.#renderProgress(undecidedCount);
    this.#renderCompletionScreen(undecidedCount);
    this.#renderFilterOptions();
    this.#renderItems();
  }

  #renderUndoButton() {
    const hasEdits = Boolean(this.#view.editor?.hasEdits);
    setButtonLabel(getElement("undo"), hasEdits ? "Undo edit" : "Undo", "Z");
    getElement("undo").disabled = !hasEdits && this.#undoStack.length === 0;
  }

  #renderConflict() {
    const sentences = [this.currentRow?.conflict];
    if (this.#wasDecidedElsewhere) {
      sentences.push("Its decision was just changed in another tab, or in the report.");
      if (this.#view.editor?.hasEdits) {
        sentences.push("Your edits are still playing: Enter saves them instead.");
      }
    }
    updateText(getElement("conflict"), sentences.filter(Boolean).join(" "));
  }

  #renderProgress(undecidedCount) {
    const queuedCount = this.#queuedIndices.size;
    const resolvedCount = queuedCount - undecidedCount;
    getElement("progress").max = queuedCount || 1;
    getElement("progress").value = queuedCount ? resolvedCount : 1;
    const resolvedByPoolingCount = this.#countRows(
      (row) =>
        this.#queuedIndices.has(row.index) && ["in", "out"].includes(row.state) && !row.lapsed,
    );
    let text = `${resolvedCount} of ${queuedCount} settled`;
    if (resolvedByPoolingCount) text += `, ${resolvedByPoolingCount} by your other decisions`;
    getElement("count").textContent = queuedCount ? text : "None needs a look";
    const unreadableCount = this.#countRows((row) => row.state === "unreadable");
    getElement("unreadable").hidden = unreadableCount === 0;
    getElement("unreadable").textContent = `${unreadableCount} could not be read`;
  }

  #renderCompletionScreen(undecidedCount) {
    const query = getElement("search").value.trim();
    const hasNoMatch = query !== "" && this.#getFilteredRows().length === 0;
    let title = "All done";
    let text = this.describeExport();
    if (hasNoMatch) {
      const matchCount = this.#countRows(makeRowPredicate(query));
      title = `Nothing here matches \u201c${query}\u201d`;
      text = matchCount
        ? `Choose \u201cAll recordings\u201d to see ${formatCount(matchCount, "other recording")}.`
        : "No file name or prompt contains that.";
    } else if (undecidedCount > 0) {
      title = `${undecidedCount} still ${undecidedCount === 1 ? "needs" : "need"} a look`;
      text += " Press the Down key to go on.";
    }
    getElement("finished-title").textContent = title;
    getElement("finished-text").textContent = text;
    getElement("finished-export").hidden = hasNoMatch;
  }

  #renderFilterOptions() {
    const filters = [{ value: "queue", label: "To review", count: this.#queuedIndices.size }];
    for (const [state, [name]] of Object.entries(this.#states)) {
      const label = name[0].toUpperCase() + name.slice(1);
      filters.push({ value: state, label, count: this.#countRows((row) => row.state === state) });
    }
    const varyingCount = this.#countRows((row) => row.has_varying_offset);
    filters.push({ value: "varying", label: "With breaks or drift", count: varyingCount });
    filters.push({ value: "all", label: "All recordings", count: this.rows.length });
    const select = getElement("filter");
    for (const [index, { value, label, count }] of filters.entries()) {
      const option = select.options[index] ?? appendElement(select, "option", { value });
      option.textContent = `${label} (${count})`;
    }
  }

  #renderItems() {
    const rows = this.#getFilteredRows();
    const currentIndex = rows.indexOf(this.currentRow);
    this.#maxRenderedCount = Math.max(this.#maxRenderedCount, currentIndex + LIST_PAGE_SIZE / 2);
    const fragment = document.createDocumentFragment();
    for (const row of rows.slice(0, this.#maxRenderedCount)) {
      const item = appendElement(fragment, "li", {
        "aria-current": row === this.currentRow,
        title: row.headline,
      });
      const fileName = row.path.split(/[\\/]/).at(-1);
      appendElement(item, "span", {}, row.prompt || fileName);
      this.#addBadge(item, row);
      const detail = row.has_varying_offset ? `${row.path} \u00b7 breaks or drift` : row.path;
      appendElement(item, "span", { class: "soft" }, detail);
      item.onclick = () => this.openRow(row);
    }
    getElement("list").replaceChildren(fragment);
  }

  #addBadge(item, row) {
    if (row.conflict) {
      appendElement(item, "span", { class: "badge look" }, "conflict");
    } else if (row.lapsed) {
      appendElement(item, "span", { class: "badge look" }, "changed");
    } else if (row.state !== "look" || getElement("filter").value === "all") {
      const [stateName] = this.#states[row.state];
      appendElement(
        item,
        "span",
        { class: `badge ${row.state}` },
        row.decision === "discard" ? "left out" : stateName,
      );
    }
  }
}
