"""Compares the daemon's findings with what was planted."""

from incidents.verdicts import has_function


def explain(daemon, start, end, **params):
    """The findings for the whole windows between these."""
    reply = daemon.get("/api/v1/explain", from_=start + 0.5, to=end - 0.5, **params)
    return reply.ok().json()["findings"]


def is_cause(finding, service, incident):
    """It names the planted function as the cause. A collector has no function of the program's."""
    if incident.reason == "gc":
        return finding["kind"] == "gc" and finding["cgroup"] == service.cgroup.path
    named = [finding.get("function", ""), *finding["summary"].split("(called from ")[1:2]]
    return has_function(
        [name.split(")")[0] for name in named], incident.culprit or incident.function
    )


def rank_of(findings, service, incident):
    """From 1, or None."""
    ranks = (n for n, finding in enumerate(findings, 1) if is_cause(finding, service, incident))
    return next(ranks, None)
