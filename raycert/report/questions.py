"""Putting other questions to a run than those that it holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from raycert.analysis.results import Results
from raycert.errors import InputError
from raycert.maths.norms import norm_name, parse_norm
from raycert.report.grids import suitable_radii
from raycert.store.manifest import Manifest
from raycert.sweep.certify import Certify, count_radii, refuse_many_entries
from raycert.sweep.validation import validated


@dataclass(frozen=True)
class QuestionFlags:
    """Flags as they were typed. One that is not given keeps the run's setting."""

    alpha: str | None = None
    certificate: tuple[str, ...] = ()
    norm: tuple[str, ...] = ()
    radii: tuple[str, ...] = ()
    within_bounds: bool | None = None

    def put_to(self, runs: Sequence[Results]) -> list[Results]:
        """The same runs, answering these questions. Nothing is written.

        Beside runs with votes, imported logs answer what they can and are otherwise as they were.
        """
        manifests = [run.manifest for run in runs]
        if all(manifest.logs for manifest in manifests):
            self._refuse_what_needs_votes(manifests)
        known = self._known_radii(runs)
        return [Results(run.store, self._asked(run.manifest, known)) for run in runs]

    def _asked(self, manifest: Manifest, known: dict[str, Any]) -> Manifest:
        radii = self._radii(manifest, known)
        certificates = set(_split(self.certificate)) or manifest.certify.certificates
        refuse_many_entries(
            len(manifest.logs or manifest.current),
            1 if manifest.logs else len(certificates),
            sum(map(count_radii, radii.values())),
        )
        return self._with_radii(manifest, radii)

    def _with_radii(self, manifest: Manifest, radii: dict[str, Any]) -> Manifest:
        settings = manifest.certify.model_dump() | {"radii": radii}
        if self.alpha is not None:
            settings["alpha"] = self.alpha
        if self.within_bounds is not None:
            settings["within_bounds"] = self.within_bounds
        if self.certificate:
            settings["certificates"] = _split(self.certificate)
        return manifest.model_copy(update={"certify": validated(Certify, settings)})

    @property
    def _norms(self) -> list[str]:
        return [norm_name(parse_norm(typed)) for typed in _split(self.norm)]

    def _refuse_what_needs_votes(self, manifests: Sequence[Manifest]) -> None:
        logged = sorted({log.norm for manifest in manifests for log in manifest.logs})
        asked = ["--alpha"] * (self.alpha is not None) + ["--certificate"] * bool(self.certificate)
        asked += [f"--norm {norm}" for norm in self._norms if norm not in logged]
        has_bounded_log = any(log.within_bounds for each in manifests for log in each.logs)
        if self.within_bounds is False and has_bounded_log:
            raise InputError("these logs have radii only for an attacker within the data's bounds")
        if asked:
            raise InputError(
                f"{asked[0]} needs vote counts, and these imported logs have only "
                f"{' and '.join(logged)} radii: leave it out, or certify the model with "
                "'raycert submit'"
            )

    def _known_radii(self, runs: Sequence[Results]) -> dict[str, Any]:
        """Those that any of the runs has. Another norm gets radii that span what is in reach."""
        known: dict[str, Any] = {}
        for run in runs:
            known |= run.manifest.sampled_for.radii | run.manifest.certify.radii
        unknown = [norm for norm in self._norms if norm not in known]
        if self.radii or not unknown:
            return known
        reach = dict.fromkeys(unknown, 0.0)
        for run in runs:
            at_zero = self._with_radii(run.manifest, dict.fromkeys(unknown, 0))
            for source in Results(run.store, at_zero).sources:
                for curve in source.curves():
                    reach[curve.norm] = max(reach[curve.norm], curve.reach or 0)
        cells = [cell for run in runs for cell in run.manifest.current]
        of_images = all(len(cell.shape or ()) == 3 for cell in cells)
        return known | {n: suitable_radii(n, reach[n], of_images=of_images) for n in unknown}

    def _radii(self, manifest: Manifest, known: dict[str, Any]) -> dict[str, Any]:
        norms = self._norms or list(manifest.certify.radii)
        if len(set(norms)) < len(norms):
            raise InputError("--norm names a norm twice: keep one")
        if not self.radii:
            known = known | manifest.sampled_for.radii | manifest.certify.radii
            return {norm: known[norm] for norm in norms}
        lists = [_radius_list(typed) for typed in self.radii]
        if len(lists) == 1 and self._norms:
            lists *= len(norms)
        if len(lists) != len(norms):
            raise InputError(
                "say which norm each --radii is for, as in "
                "--norm l2 --radii 0.25,0.5 --norm linf --radii 1/255,2/255"
            )
        return dict(zip(norms, lists, strict=True))


def _split(typed: tuple[str, ...]) -> list[str]:
    return [part.strip() for each in typed for part in each.split(",")]


def _radius_list(typed: str) -> Any:
    """`0.25,0.5`, or a range as `FROM:TO:STEP`."""
    if typed.count(":") == 2:
        return dict(zip(("from", "to", "step"), typed.split(":"), strict=True))
    return _split((typed,))
