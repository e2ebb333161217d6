"""A workspace labels, explains, edits and saves without a front end."""

import subprocess
import sys
from pathlib import Path
from threading import Event, get_ident

import pytest

from rulekb import store
from rulekb.workspace.editor import TextEdit
from rulekb.workspace.jobs import JobRunner
from rulekb.workspace.workspace import Workspace

RULES = """match evidence
attribute income: number 0..100
class approve
class decline
rule earner: if [income >= 40] then approve +2
rule poor: if [income < 36] then decline +1
"""


@pytest.fixture
def workspace(open_workspace):
    """A workspace on a table of three rows, of which the last is misclassified."""
    Path("kb.rules").write_text(RULES)
    Path("rows.csv").write_text("income,outcome\n52,approve\n15,decline\n35,approve\n")
    return open_workspace("kb.rules", "rows.csv")


def test_nudges_update_the_labels_and_explanation_and_are_undone_together(workspace):
    inspector, labels = workspace.inspector, workspace.labels
    workspace.navigator.jump_to_next()
    workspace.jobs.wait_until_idle()
    assert (inspector.position.y, inspector.explanation.label) == (2, "decline")
    assert inspector.explanation.why_not == "approve"
    workspace.editor.select_rule("earner")
    for _ in range(3):
        workspace.editor.nudge_parameter(-1)
    workspace.jobs.wait_until_idle()
    assert (labels.current.accuracy, labels.comparison.changed_count) == (1, 1)
    assert inspector.explanation.label == "approve"
    assert workspace.draft.undo_edit() == "Nudge earner"
    workspace.jobs.wait_until_idle()
    assert labels.current.labels.tolist() == [1, 2, 2]
    assert not workspace.draft.has_unsaved_work


def test_typed_text_is_applied_only_while_it_is_valid(workspace):
    editor, edit = workspace.editor, TextEdit(0, "earner")
    assert not editor.apply_text(edit, "rule earner: if [income >= 30] then approve +2")
    assert editor.rule.selectors[0].values == (30,)
    (problem,) = editor.apply_text(edit, "rule earner: if [incme >= 30] then approve +2")
    assert "incme" in problem.message
    assert not workspace.draft.has_unsaved_work


def test_a_file_that_changed_on_disk_is_overwritten_only_after_confirmation(workspace):
    questions = []
    workspace.notifier.choice_requested.connect(lambda *arguments: questions.append(arguments))
    Path("kb.rules").write_text(external_text := RULES.replace("40", "41"))
    workspace.editor.select_rule("poor")
    workspace.editor.delete_rule()
    workspace.saver.save_draft()
    workspace.jobs.wait_until_idle()
    ((question, _, callbacks),) = questions
    assert question == "kb.rules has changed on disk"
    assert Path("kb.rules").read_text() == external_text
    callbacks["Overwrite"]()
    workspace.jobs.wait_until_idle()
    assert [rule.name for rule in store.load_rulebase("kb.rules").rules] == ["earner"]


def test_a_new_workspace_continues_a_draft_without_notifying_the_old_one(workspace):
    workspace.editor.select_rule("poor")
    workspace.editor.delete_rule()
    workspace.jobs.wait_until_idle()
    successor = Workspace.open(["rows.csv"], draft=workspace.draft)
    assert successor.draft.undo_edit() == "Delete poor"
    assert not workspace.jobs.is_busy


def test_only_the_latest_job_delivers_its_result_in_the_waiting_thread():
    jobs, release, results = JobRunner(), Event(), []
    jobs.start_job("count", lambda job: release.wait(), results.append)
    jobs.start_job("count", lambda job: 2, lambda count: results.append((count, get_ident())))
    release.set()
    jobs.wait_until_idle()
    assert results == [(2, get_ident())]


def test_the_workspace_imports_no_ui_toolkit():
    code = "import sys, rulekb.workspace.workspace; assert not {'textual', 'rich'} & {*sys.modules}"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
