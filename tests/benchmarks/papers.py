"""The experiments of Greenspan et al. (1994) and Bala and Michalski (1991), with their results."""

from dataclasses import replace

import numpy as np
from PIL import Image
from rich.table import Table

import rulekb
from rulekb.cli.terminal import print_results
from rulekb.model import Recipe, UnknownTests
from tests.benchmarks.harness import Result, run_command, temporary_directory

SEEDS = range(5)
TABLE_I_DIAGONAL = {  # fine-herringbone replaces the paper's jeans.
    "raffia": 91.02,
    "herringbone": 84.76,
    "canvas1": 100,
    "canvas2": 100,
    "fine-herringbone": 100,
    "grass": 100,
    "cork": 92.58,
    "paper": 91.01,
    "pigskin": 86.72,
    "cloth": 97.26,
}
MIN_MONKS_ACCURACY = {"monks-1": 100, "monks-2": 79.7, "monks-3": 87}


def run(data_directory):
    yield from measure_rule_network(data_directory)
    yield from reproduce_table_one(data_directory)
    yield from measure_texture_discovery(data_directory)
    yield from measure_textral(data_directory)
    yield from measure_aq_on_textures(data_directory)
    yield from measure_aq_on_monks(data_directory)
    yield from measure_learning_times(data_directory)


def read_patches(directory, side=None):
    """Return each class's images, sorted by name and cropped to `side` pixels at the top left."""
    return {
        class_directory.name: [
            np.array(Image.open(path))[:side, :side] for path in sorted(class_directory.iterdir())
        ]
        for class_directory in sorted(directory.iterdir())
    }


def extract_first_level(kb, *steps):
    """Return the first level of `kb`, with `steps` as its only spatial steps."""
    level = replace(kb.rulebase.levels[0], steps=steps, final=())
    return rulekb.KnowledgeBase(replace(kb.rulebase, levels=(level,), unknown=UnknownTests()))


def measure_accuracy(kb, test, closed_set=True, match=None, target=None):
    return 100 * kb.evaluate(test, closed_set=closed_set, match=match, target=target).accuracy


def format_size(kb):
    return f"{len(kb.rulebase.rules)} rules, {kb.rulebase.condition_count} conditions"


def measure_rule_network(data_directory):
    for job, options, target, paper_note in (
        ("brodatz10", {}, 94.3, "paper: 94.3; "),
        ("brodatz30", {}, None, "paper: 97; "),
        ("brodatz30", {"clusters": 10}, None, ""),
    ):
        kb = rulekb.learn(data_directory / job / "train", preset="greenspan", **options)
        test = data_directory / job / "test"
        name = f"1994, {job}{', 10 clusters' if options else ''}"
        note = f"{paper_note}{format_size(kb)} on {len(kb.rulebase.attributes)} features"
        yield Result(
            f"{name}, smoothed", measure_accuracy(kb, test), "%", at_least=target, note=note
        )
        yield Result(f"{name}, unsmoothed", measure_accuracy(extract_first_level(kb), test), "%")


def reproduce_table_one(data_directory):
    """Use four folds: each patch of a texture is the training data once, and three are tested."""
    train, test = (
        read_patches(data_directory / "brodatz10" / split) for split in ("train", "test")
    )
    textures = {name: train[name] + test[name] for name in TABLE_I_DIAGONAL}
    confusions = {"smoothed": 0, "unsmoothed": 0}
    for fold in range(4):
        fold_train = {name: [patches[fold]] for name, patches in textures.items()}
        fold_test = {
            name: patches[:fold] + patches[fold + 1 :] for name, patches in textures.items()
        }
        kb = rulekb.learn(fold_train, preset="greenspan")
        order = [kb.rulebase.class_names.index(name) for name in TABLE_I_DIAGONAL]
        for variant, variant_kb in (("smoothed", kb), ("unsmoothed", extract_first_level(kb))):
            confusion = variant_kb.evaluate(fold_test, closed_set=True).confusion
            confusions[variant] += confusion[np.ix_(order, order)]
    for variant, confusion in confusions.items():
        percentages = 100 * confusion / confusion.sum(axis=1, keepdims=True)
        headers = map(str, range(1, len(TABLE_I_DIAGONAL) + 1))
        table = Table(
            "True class", *headers, "Paper", title=f"Table I, {variant}, in percent", box=None
        )
        for index, (name, published) in enumerate(TABLE_I_DIAGONAL.items()):
            cells = (f"{value:.1f}" if value else "0" for value in percentages[index])
            table.add_row(f"{index + 1} {name}", *cells, f"{published:.1f}")
        print_results(table)
        yield Result(
            f"1994, Table I, {variant}", percentages.diagonal().mean(), "%", note="paper: 94.3"
        )


def measure_texture_discovery(data_directory):
    """Classify mosaics of 2×2 test patches: three trained textures and one novel texture."""
    train, test = (
        read_patches(data_directory / "brodatz30" / split) for split in ("train", "test")
    )

    def run_experiment(names):
        """Return the unknown fraction of the last of `names`, and the accuracy on the others."""
        kb = rulekb.learn({name: train[name] for name in names[:3]}, preset="greenspan")
        quadruples = zip(*(test[name] for name in names), strict=True)
        mosaics = [np.block([[a, b], [c, d]]) for a, b, c, d in quadruples]
        mask = np.kron([[1, 2], [3, 4]], np.ones(test[names[0]][0].shape)).astype(np.uint8)
        legend = dict(enumerate(names, 1))
        confusion = kb.evaluate(mosaics, masks=[mask] * 3, classes=legend).confusion
        novel, trained = confusion[3], confusion[:3]
        return novel[-1] / novel.sum(), trained.trace() / trained.sum()

    unknown, accuracy = run_experiment(["d68", "raffia", "grass", "d29"])
    yield Result("1994, discovery: sand unknown", 100 * unknown, "%", at_least=70)
    yield Result("1994, discovery: the rest right", 100 * accuracy, "%", at_least=85)
    rng = np.random.default_rng(0)
    rates = [run_experiment(rng.permutation(list(train))[:4].tolist()) for _ in range(30)]
    unknown, accuracy = np.mean(rates, axis=0)
    yield Result("1994, discovery, 30 random sets: new unknown", 100 * unknown, "%")
    yield Result("1994, discovery, 30 random sets: the rest right", 100 * accuracy, "%")


def measure_textral(data_directory):
    """Compare each level with a majority filter on level 1 that has the same receptive field."""
    for name, job, class_count, side, paper_notes in (
        ("brodatz10", "brodatz10", 10, None, {}),
        (
            "12 textures",
            "brodatz30",
            12,
            100,
            {1: "; paper: 48, 21, over 20", 4: "; paper: 58, 36, 15"},
        ),
    ):
        train, test = (
            dict(list(read_patches(data_directory / job / split, side).items())[:class_count])
            for split in ("train", "test")
        )
        kb = rulekb.learn(train, preset="textral")
        levels = kb.rulebase.levels
        yield measure_recall(f"TEXTRAL, {name}, before regeneration", extract_first_level(kb), test)
        for number in range(1, len(levels) + 1):
            truncated_kb = rulekb.KnowledgeBase(replace(kb.rulebase, levels=levels[:number]))
            target = 58 if number == len(levels) else None
            result = measure_recall(f"TEXTRAL, {name}, level {number}", truncated_kb, test, target)
            yield replace(result, note=result.note + paper_notes.get(number, ""))
            if number > 1:
                window = 8 * number - 3
                filtered_kb = extract_first_level(kb, Recipe.from_call("majority", window=window))
                yield measure_recall(
                    f"TEXTRAL, {name}, majority of {window} px instead", filtered_kb, test
                )


def measure_recall(name, kb, test, target=None):
    """Return the mean recall of the classes, with its minimum and deviation in the note."""
    recalls = 100 * np.array(list(kb.evaluate(test, closed_set=True).recall.values()))
    note = f"minimum {recalls.min():.1f}, deviation {recalls.std():.1f}"
    return Result(name, recalls.mean(), "%", at_least=target, note=note)


def measure_aq_on_textures(data_directory):
    """Under strict matching, a window that no cover matches counts as wrong."""
    train, test = data_directory / "brodatz10" / "train", data_directory / "brodatz10" / "test"
    for truncate in (0, 0.1, 0.3):
        kb = rulekb.learn(train, method="aq", truncate=truncate)
        name = f"AQ, brodatz10, {f'truncated by {truncate}' if truncate else 'whole covers'}"
        for match, closed_set in (("flexible", True), ("strict", False)):
            accuracy, unsmoothed_accuracy = (
                measure_accuracy(variant, test, closed_set, match)
                for variant in (kb, extract_first_level(kb))
            )
            target = 90 if (match, truncate) == ("flexible", 0) else None
            note = f"{unsmoothed_accuracy:.1f} without the vote; {format_size(kb)}"
            yield Result(f"{name}, {match}", accuracy, "%", at_least=target, note=note)


def measure_aq_on_monks(data_directory):
    for name, min_accuracy in MIN_MONKS_ACCURACY.items():
        train, test = (
            data_directory / "tables" / name / file for file in ("train.csv", "test.csv")
        )
        kbs = [rulekb.learn(train, target="class", method="aq", seed=seed) for seed in SEEDS]
        accuracies = [measure_accuracy(kb, test, target="class") for kb in kbs]
        spread = f"{min(accuracies):.1f} to {max(accuracies):.1f} over {len(SEEDS)} seeds"
        note = f"{spread}; {format_size(kbs[0])}"
        yield Result(f"AQ, {name}", accuracies[0], "%", at_least=min_accuracy, note=note)


def measure_learning_times(data_directory):
    """Time whole commands. Random labels are AQ's worst case, as no rule covers many rows."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(10_000, 20)).round(3)
    concept = rows[:, 0] + rows[:, 1] * rows[:, 2] > 0
    header = ",".join([*(f"x{index}" for index in range(20)), "class"])
    with temporary_directory() as directory:
        workloads = {}  # The time limit in seconds and the arguments, by name.
        for name, noise in (("a concept", 0), ("10% wrong labels", 0.1), ("random labels", 0.5)):
            path, labels = directory / f"{noise}.csv", concept ^ (rng.random(len(rows)) < noise)
            np.savetxt(path, np.c_[rows, labels], "%g", ",", header=header, comments="")
            workloads[f"AQ, 10,000 rows, {name}"] = (
                10,
                (path, "--target", "class", "--method", "aq"),
            )
        for preset in ("greenspan", "textral"):
            workloads[f"{preset}, brodatz10"] = (
                20,
                (data_directory / "brodatz10/train", "--preset", preset),
            )
        for index, (name, (max_seconds, arguments)) in enumerate(workloads.items()):
            command = run_command("learn", *arguments, "-o", directory / f"{index}.db")
            note = f"{command.cpu_seconds:.1f} s of CPU"
            yield Result(f"learn: {name}", command.seconds, "s", at_most=max_seconds, note=note)
