"""Storage of a run's site proposals."""

from sqlalchemy.orm import Session

from models_store.db.queries import get_or_raise, insert_row
from models_store.errors import ConflictError
from models_store.tables.runs import Run, SiteProposal
from soilcal.field.sampling.site_names import Site, SitePosition, assign_site_names

MAX_PROPOSALS = 100


def get_site_positions(run: Run) -> dict[str, SitePosition]:
    return {site.sample_id: site[1:] for proposal in run.proposals for site in list_sites(proposal)}


def list_sites(proposal: SiteProposal) -> list[Site]:
    return [Site(name, *position) for name, position in proposal.sites.items()]


def save_proposal(
    session: Session,
    run_id: str,
    count: int,
    seed: int,
    layer: str,
    positions: list[SitePosition],
    strata_blob: str,
) -> SiteProposal:
    """Insert a proposal unless it exists. The run is locked so that site names stay unique."""
    run = get_or_raise(session, Run, run_id, lock=True)
    if proposal := session.get(SiteProposal, (run_id, count, seed, layer)):
        return proposal
    if len(run.proposals) >= MAX_PROPOSALS:
        detail = f"A run stores up to {MAX_PROPOSALS} proposals. Reuse the count and seed of one."
        raise ConflictError("too_many_proposals", detail)
    sites = assign_site_names(positions, get_site_positions(run))
    request = {"count": count, "seed": seed, "layer": layer}
    return insert_row(session, SiteProposal(run=run_id, sites=sites, strata=strata_blob, **request))
