"""Compares the daemon's findings with what was planted."""

from urllib.parse import parse_qsl, urlsplit

from incidents.verdicts import has_function


def explain(daemon, start, end, **params):
    """The findings for the whole windows between these."""
    reply = daemon.get("/api/v1/explain", from_=start + 0.5, to=end - 0.5, **params)
    return reply.ok().json()["findings"]


def is_cause(daemon, finding, incident):
    """Whether its function is the planted one, or in its own profile mostly runs under that."""
    planted = (
        incident.function if incident.reason == "gc" else incident.culprit or incident.function
    )
    named = finding.get("function")
    if not named or has_function([named], planted):
        return bool(named)

    link = parse_qsl(urlsplit(finding["profile"]).query)
    profile = daemon.folded(**{name: value for name, value in link if "base_" not in name})
    under = profile.sum(lambda s: named in s and has_function(s[: s.index(named)], planted))
    return under > profile.under(named) / 2


def rank_of(daemon, findings, incident):
    """From 1, or None."""
    ranks = (n for n, finding in enumerate(findings, 1) if is_cause(daemon, finding, incident))
    return next(ranks, None)
