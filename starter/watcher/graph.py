"""One system's links, indexed by topic, so that a change costs no more than the workflows it concerns."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from resources.plan import State
from starter.routes import Link, Target


class Graph:
    def __init__(self) -> None:
        self._followers: dict[str, dict[Hashable, Link]] = defaultdict(dict)
        self._with_target: dict[Hashable, Link] = {}

    def update(self, node: Hashable, old: Link | None, new: Link | None) -> set[Target]:
        """Replace the link of one object, and return the workflows that its change concerns."""
        for topic in set(old.follows) if old else ():
            del self._followers[topic][node]
            if not self._followers[topic]:
                del self._followers[topic]
        self._with_target.pop(node, None)
        if new:
            for topic in new.follows:
                self._followers[topic][node] = new
            if new.target:
                self._with_target[node] = new

        before, after = (link.parts or {} if link else {} for link in (old, new))
        topics = [topic for topic, _ in before.items() ^ after.items()]
        if old and new and _same(old, new):
            return self._reached(topics)
        links = [link for link in (old, new) if link]
        own = {link.target for link in links if link.target}
        return own | self._reached(topics + [topic for link in links for topic in link.announces])

    def _reached(self, topics: list[str]) -> set[Target]:
        targets, seen = set(), set(topics)
        while topics:
            for follower in self._followers.get(topics.pop(), {}).values():
                if follower.target:
                    targets.add(follower.target)
                else:
                    onward = set(follower.announces) - seen
                    seen |= onward
                    topics.extend(onward)
        return targets

    def links(self) -> Iterable[Link]:
        """The links that have a target."""
        return self._with_target.values()

    def targets(self) -> set[Target]:
        return {link.target for link in self.links() if link.target}

    def states(self) -> Counter[State]:
        return Counter(link.state for link in self.links() if link.state)


def _same(old: Link, new: Link) -> bool:
    return (old.fingerprint, old.target) == (new.fingerprint, new.target) and new.held >= old.held
