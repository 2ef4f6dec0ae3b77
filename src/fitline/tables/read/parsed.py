"""A source that is one table, whose text one parser reads."""

from fitline.tables.block import Field, Kind
from fitline.tables.parse.column_parser import ColumnParser
from fitline.tables.parse.meaning import Meaning
from fitline.tables.source import Source


class ParsedSource(Source):
    parser: ColumnParser

    def holds_text(self, name: str) -> bool:
        return True

    def kind(self, name: str) -> Kind:
        return self.parser.kind(name)

    def meaning(self, name: str) -> Meaning:
        return self.parser.meaning(name)

    def largest(self, name: str) -> float:
        return self.parser.evidence(name).largest

    def require_alike(self, field: Field) -> None:
        """Hold a column to its precedent."""
        self.parser.require_alike(field)

    def settle(self, name: str) -> None:
        self._weigh(name)
        for other in self.parser.witnesses(name):
            if not self.parser.meaning(name).decimal:
                self._weigh(other)

    def _weigh(self, name: str) -> None:
        plan = self.parser.plan
        evidence = self.whole_evidence(name, plan.options)
        self.parser = self.parser.under(plan.knowing({(self.title, name): evidence}))
