"""An audit in reading order: the answer, the three steps, the evidence, and a page to sign."""

from __future__ import annotations

from dataclasses import replace

from paribus.audit.advice import REMEDIES
from paribus.audit.evidence.exhibits import exhibits
from paribus.audit.evidence.findings import KINDS, Finding, joined
from paribus.audit.interview import QUESTIONS
from paribus.audit.pathways import MECHANISMS, Pathway
from paribus.audit.result import DatasetAudit
from paribus.results import Block, Bullets, Check, Code, Section, Table, Text, percent
from paribus.results.phrases import capital, counted

_MOST_LISTED = 40
_DATA = "What was done to the data"
_ALREADY_SHOWN = (_DATA, "The assumed graph")
_MEANING = {
    "prevalence": "how often the condition occurs",
    "presentation": "how the condition looks",
    "annotation": "how the condition is labelled",
}


def _criterion(audit: DatasetAudit) -> str:
    named = dict.fromkeys(f"{p.judgement} {p.mechanism} from {p.attribute}" for p in audit.pathways)
    if not named and audit.no_bias:
        return "The graph has no pathway of bias, and the no-bias criterion holds."
    if not named:
        return "No pathway starts at an attribute, yet the graph fails the no-bias criterion."
    state = "holds all the same" if audit.no_bias else "fails"
    return f"The graph has {joined(named)}, and the no-bias criterion {state}."


def _answer(audit: DatasetAudit) -> Section:
    blocks: list[Block] = []
    if audit.contradictions:
        names = joined(dict.fromkeys(str(each.attribute) for each in audit.contradictions))
        warning = f"The data contradict the graph for {names}. Revise it before taking its advice."
        blocks.append(Text(warning, lead=True))
    if audit.graph_given:
        blocks.append(Text(f"{_criterion(audit)} {audit.advice.summary}", not audit.contradictions))
    if audit.extent is None:
        return Section("Answer", [*blocks, Text("No data were examined.")])
    made = counted(len(audit.findings), "examination")
    if not audit.findings:
        said = "No attribute was recorded, so the data could not be examined."
    elif audit.alarms:
        said = f"In the data, {len(audit.alarms)} of {made} found something."
    elif not any(f.conclusive for f in audit.findings if f.attribute and f.kind != "separability"):
        said = "The data are too few to tell whether there is a bias."
    else:
        unsure = sum(not each.conclusive for each in audit.findings)
        said = f"In the data, {made} found no bias."
        said += f" In {unsure} of them, the data are too few to rule much out." * (unsure > 0)
    blocks.append(Text(said, lead=not audit.graph_given))
    if audit.alarms:
        blocks.append(Bullets([f"{each.title}. {each.headline}" for each in audit.alarms]))
    if outside := [
        each.attribute
        for each in audit.alarms
        if each.attribute not in (None, *audit.framework.attributes)
    ]:
        names = joined(dict.fromkeys(map(str, outside)))
        blocks.append(
            Text(f"The advice ignores {names}, which the graph does not mark [sensitive].")
        )
    if unread := len(audit.extent.unreadable):
        blocks.append(Text(f"Left out, and listed below: {counted(unread, 'unreadable image')}."))
    if not audit.graph_given:
        blocks.append(
            Text(
                "No graph was given, and data alone cannot name a mechanism or choose a remedy. "
                "`paribus audit init` asks the questions that do."
            )
        )
    return Section("Answer", blocks)


def _pathway(pathway: Pathway) -> str:
    return " ".join([f"{capital(str(pathway))}.", *pathway.reasons])


def _pathways(audit: DatasetAudit) -> Section:
    framework, pathways = audit.framework, audit.pathways
    graph, label = framework.graph, framework.label
    roles = [
        f"The condition is {joined(framework.conditions)}." if framework.conditions else "",
        f"The image shows the disease as {joined(framework.disease_features)}, and the group as "
        f"{joined(framework.group_features)}. The label is {label}.",
    ]
    blocks: list[Block] = [graph.diagram([], label, caption=" ".join(roles).strip())]
    if pathways:
        listed = [_pathway(pathway) for pathway in pathways[:_MOST_LISTED]]
        more = len(pathways) - len(listed)
        present = [name for name in _MEANING if any(p.mechanism == name for p in pathways)]
        meaning = (f"{name} is a difference in {_MEANING[name]}" for name in present)
        blocks += [
            Bullets(listed + [f"{more:,} more are in the result's pathways."] * (more > 0)),
            Text(capital("; ".join(meaning)) + "."),
        ]
    else:
        blocks.append(Text("No open path leads from an attribute to the disease or its label."))
    if framework.witness is not None:
        said = (
            "Even a perfect model gains from reading the group in the image, since this path stays "
            f"open once the disease features are known: {framework.witness}."
        )
    elif pathways:
        said = (
            "The disease features block every pathway, so a perfect model gains nothing from "
            "reading the group. Its metrics will still differ between groups."
        )
    else:
        said = "A gap in a model's performance is then the algorithm's doing, or the sample's."
    blocks.append(Text(said))
    if any(pathway.judgement == "undecided" for pathway in pathways):
        asked = "A person must judge each undecided pathway, and mark an edge [fair] or [unfair]:"
        blocks += [Text(asked), Bullets(QUESTIONS)]
    return Section("Pathways", blocks)


def _deployment(audit: DatasetAudit) -> list[Section]:
    kept = set(audit.deployment_graph.edges)
    removed = [" ".join(link) for link in audit.graph.edges if link not in kept]
    if not removed:
        return []
    said = f"A fair model is one that does well where the graph lacks {joined(removed)}."
    diagram = audit.deployment_graph.diagram([], audit.framework.label, caption="In deployment.")
    return [Section("Deployment", [Text(said), diagram])]


def _advice(audit: DatasetAudit) -> list[Section]:
    advice = audit.advice
    blocks: list[Block] = []
    for each in advice.guidance:
        items = [f"Measure: {each.measure}", f"Do: {each.do}", f"Avoid: {each.avoid}"]
        blocks += [Text(f"{capital(each.case)}:"), Bullets(items)]
    order = ("recommended", "valid", "baseline", "undecided", "futile", "harmful")
    ranked = sorted(advice.remedies, key=lambda remedy: order.index(remedy.status))
    names: dict[str, list[str]] = {}
    reasons: dict[tuple[str, str], list[str]] = {}
    for remedy in ranked:
        names.setdefault(remedy.status, []).append(remedy.name)
        reasons.setdefault((remedy.status, remedy.reason), []).append(REMEDIES[remedy.name])
    blocks += [
        Text("The remedies that `paribus audit remedy` can fit:"),
        Bullets([f"{capital(status)}: {', '.join(each)}." for status, each in names.items()]),
    ]
    why = [f"{capital(joined(each))}: {status}. {r}" for (status, r), each in reasons.items()]
    return [
        Section("Metrics and remedies", blocks),
        Section("Why each remedy is valid or not", [Bullets(why)], detail=True),
    ]


def _overview(audit: DatasetAudit) -> list[Section]:
    if not audit.signs:
        return []
    rows = []
    for attribute, signs in audit.signs.items():
        for mechanism in MECHANISMS.values():
            own = {p.judgement for p in audit.framework.of(attribute) if p.mechanism == mechanism}
            absent = "none" if attribute in audit.framework.attributes else "not an attribute"
            stated = [joined(sorted(own)) if own else absent] * audit.graph_given
            rows.append([attribute, mechanism, *stated, signs[mechanism]])
    columns = ["Attribute", "Mechanism", *["In the graph"] * audit.graph_given, "In the data"]
    caption = (
        "Possible: another mechanism would show the same. Indicated: seen in reference labels."
    )
    blocks: list[Block] = [Table(columns, rows, caption)]
    for attribute in audit.signs:
        tested = [f for f in audit.findings if f.attribute == attribute and f.implication]
        name = f"The graph for {attribute}"
        if against := [each for each in tested if each.verdict == "contradicts"]:
            titles = joined(KINDS[each.kind].title.lower() for each in against)
            blocks.append(Check(name, "contradicts", f"See {titles}. {against[0].implication}"))
        elif tested:
            agree = sum(each.verdict == "supports" for each in tested)
            said = (
                f"No finding is against it; {agree} of {len(tested)} are precise enough to agree."
            )
            blocks.append(
                Check(name, "supports" if 2 * agree > len(tested) else "cannot tell", said)
            )
    return [
        Section("Checks of the graph" if audit.graph_given else "Signs of each mechanism", blocks)
    ]


def _reading(finding: Finding) -> str:
    """What a finding fits, and what it leaves open."""
    fits = f"Fits {joined(finding.fits, 'or')}. " if finding.fits else ""
    against = "The graph rules this out. " * (finding.verdict == "contradicts")
    unsettled = finding.unsettled[0].lower() + finding.unsettled[1:]
    return f"{fits}{against}Data cannot settle {unsettled}"


def _evidence(audit: DatasetAudit) -> list[Section]:
    found = []
    for attribute in dict.fromkeys(each.attribute for each in audit.findings):
        own = [each for each in audit.findings if each.attribute == attribute]
        blocks: list[Block] = []
        for each in (each for each in own if each.detected):
            heading = f"{'Found' if each.alarm else 'Noted'}: {KINDS[each.kind].title.lower()}."
            blocks += [Text(heading), Bullets([each.summary, _reading(each)])]
        if rest := [f"{KINDS[f.kind].title}. {f.summary}" for f in own if not f.detected]:
            blocks += [Text("Not found:"), Bullets(rest)]
        title = "Evidence of leakage" if attribute is None else f"Evidence by {attribute}"
        found.append(Section(title, blocks))
        if attribute is not None and (figures := exhibits(attribute, own, audit.level)):
            found.append(Section(f"Figures by {attribute}", figures, detail=True))
    return found


def _basis(audit: DatasetAudit) -> list[Section]:
    blocks: list[Block] = []
    if (extent := audit.extent) is not None:
        said = counted(extent.rows, "row")
        said += "" if extent.patients is None else f" of {counted(extent.patients, 'patient')}"
        said += f"{', weighted' * extent.weighted}. A case is a row with {extent.event}."
        said += f" {extent.relabelled:,} have a reference label." * (extent.relabelled > 0)
        said += f" Each has {extent.features}." if extent.features else ""
        said += (
            f" Intervals are {100 * audit.level:g}% for each figure alone. A finding stands only "
            "after allowing for all the others, so with no bias the chance of any is at most "
            f"{percent(1 - audit.level, 1).replace('.0', '')}."
        )
        blocks.append(Text(said))
    blocks += [Bullets(audit.notes)] if audit.notes else []
    about = [Section(_DATA if audit.extent else "Notes", blocks)] if blocks else []
    return [*about, Section("What this rests on", [Bullets(audit.assumptions)])]


def _remedy(audit: DatasetAudit) -> list[Section]:
    if audit.remedy is None:
        return []
    first, *rest = (s for s in audit.remedy.sections() if s.title not in _ALREADY_SHOWN)
    others = [replace(each, title=f"Remedy: {each.title.lower()}") for each in rest]
    return [replace(first, title=audit.remedy.title), *others]


def _sign_off(audit: DatasetAudit) -> Section:
    points, line = audit.open_points, "_" * 14
    blocks: list[Block] = [Text("Open points:" if points else "The audit leaves no point open.")]
    blocks += [Bullets(points)] if points else []
    if audit.graph_given:
        said = (
            "By signing, we accept the graph below and its judgements as our account of how the "
            "data arose, and have read the findings. The audit does not certify any model."
        )
        blocks += [Text(said), Code(str(audit.graph))]
    signers = ("Dataset owner", "Clinician", "Ethics board")
    blocks.append(Table(["Role", "Name", "Date", "Signature"], [[s, *[line] * 3] for s in signers]))
    return Section("Sign-off", blocks, detail=True)


def sections(audit: DatasetAudit) -> list[Section]:
    steps = [_pathways(audit), *_deployment(audit), *_advice(audit)] if audit.graph_given else []
    return [
        _answer(audit),
        *steps,
        *_overview(audit),
        *_evidence(audit),
        *_remedy(audit),
        *_basis(audit),
        _sign_off(audit),
    ]
