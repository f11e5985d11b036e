"""Stock on hand, and what must be ordered."""

from dataclasses import dataclass, field


@dataclass
class Ledger:
    stock: dict[str, int] = field(default_factory=dict)

    def receive(self, item: str, count: int) -> None:
        self.stock[item] = self.stock.get(item, 0) + count

    def ship(self, item: str, count: int) -> None:
        if count > self.stock.get(item, 0):
            raise ValueError(f"not enough {item}")
        self.stock[item] -= count

    def to_reorder(self, minimum: int) -> list[str]:
        """The items that are at or under the minimum."""
        # The demo finds and mends the mistake in the next line.
        return sorted(item for item, count in self.stock.items() if count < minimum)
