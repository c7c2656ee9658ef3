package fastpath

import (
	"time"

	"evenkeel.dev/evenkeel/internal/placement/deadline"
	"evenkeel.dev/evenkeel/internal/placement/nodeset"
)

// table has a row for each node: what the plugins that go by shape said of it. The zero value has no row yet.
type table struct {
	// version and stamp are those at which every row was true.
	version nodeset.Version
	stamp   Stamp

	// fits has the nodes that pass the filters, and limited those that only the Limiter refuses.
	fits, limited nodeset.Set
	// sums has the weighted sum of the Summed scores, and raw the scores of each Normalized plugin.
	sums nodeset.Scores
	raw  map[string]nodeset.Groups

	// byHolds and until have the Verdicts that can end while their node stays as it is. None ends before firstEnd.
	byHolds  nodeset.Set
	until    map[int]time.Time
	firstEnd time.Time
}

// stale returns the rows that may no longer be true.
func (t *table) stale(nodes *nodeset.List, now Stamp) nodeset.Set {
	if t.version == 0 || now.Rules != t.stamp.Rules {
		return nodeset.All(nodes.Len())
	}
	stale := nodes.ChangedSince(t.version)
	if now.Holds != t.stamp.Holds {
		stale.Add(t.byHolds.Clone().Resized(nodes.Len()))
	}
	if t.anyEnded(now) {
		for position, until := range t.until {
			if position < nodes.Len() && !now.Now.Before(until) {
				stale.Put(position, true)
			}
		}
	}
	return stale
}

func (t *table) anyEnded(now Stamp) bool { return !t.firstEnd.IsZero() && !now.Now.Before(t.firstEnd) }

// fill replaces the stale rows. rows has the new ones, in the order of the Set.
func (t *table) fill(nodes *nodeset.List, now Stamp, stale nodeset.Set, rows []row, scorers map[string]scorer) {
	size, anyEnded := nodes.Len(), t.anyEnded(now)
	if t.version == 0 {
		t.raw, t.until = map[string]nodeset.Groups{}, map[int]time.Time{}
	}
	t.fits, t.limited, t.byHolds = t.fits.Resized(size), t.limited.Resized(size), t.byHolds.Resized(size)
	t.sums.Grow(size)
	for _, groups := range t.raw {
		groups.Forget(stale, size)
	}
	for position := range stale.Positions() {
		t.put(position, rows[0], scorers)
		rows = rows[1:]
	}
	if anyEnded {
		t.firstEnd = time.Time{}
		for position, until := range t.until {
			if position >= size {
				delete(t.until, position)
			} else {
				t.firstEnd = deadline.Earlier(t.firstEnd, until)
			}
		}
	}
	t.version, t.stamp = nodes.Version(), now
}

func (t *table) put(position int, r row, scorers map[string]scorer) {
	t.fits.Put(position, r.fits)
	t.limited.Put(position, r.limited)
	t.byHolds.Put(position, r.verdict.ByHolds)
	t.endAt(position, r.verdict.Until)

	sum := 0
	for _, score := range r.scores {
		if s := scorers[score.Name]; s.role == Summed {
			sum += s.weight * int(score.Score)
			continue
		}
		if t.raw[score.Name] == nil {
			t.raw[score.Name] = nodeset.Groups{}
		}
		t.raw[score.Name].At(int(score.Score), t.fits).Put(position, true)
	}
	t.sums.Put(position, sum)
}

// endAt makes a row stale from then on, or never for the zero time.
func (t *table) endAt(position int, until time.Time) {
	if until.IsZero() {
		delete(t.until, position)
	} else {
		t.until[position], t.firstEnd = until, deadline.Earlier(t.firstEnd, until)
	}
}
