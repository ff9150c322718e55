"""What one check may have made and not yet seen gone."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from vmoperator.driver import Machine


@dataclass(slots=True)
class Ledger:
    ours: Mapping[str, str]
    """The tags of the check's machines."""
    tokens: set[str] = field(default_factory=set)
    """Of every create that was sent."""
    doubts: set[str] = field(default_factory=set)
    """The tokens of creates that may have taken effect, and whose machine was never seen."""
    machines: set[str] = field(default_factory=set)
    _unstamped: set[str] = field(default_factory=set)
    _seen: set[str] = field(default_factory=set)

    def saw(self, machine: Machine) -> None:
        # A driver that mixes machines up must not cost a stranger's.
        if self.ours.items() <= machine.tags.items():
            self.machines.add(machine.id)
            self._seen.add(machine.token or "")
            self.doubts -= self._seen

    def created(self, token: str, machine: Machine) -> None:
        """Without the stamp it may be a stranger's, so it is only named."""
        self.saw(machine)
        if token not in self._seen and machine.id not in self.machines:
            self._unstamped.add(machine.id)

    def doubt(self, token: str) -> None:
        if token not in self._seen:
            self.doubts.add(token)

    def left(self) -> list[str]:
        return [
            *(f"machine {machine_id}" for machine_id in sorted(self.machines)),
            *(f"machine {each} (it came without its stamp)" for each in sorted(self._unstamped)),
            *(f"whatever was made for the token {token}" for token in sorted(self.doubts)),
        ]
