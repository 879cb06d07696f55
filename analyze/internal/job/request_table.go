package job

import (
	"cmp"
	"maps"
	"slices"
)

// requestTable holds a rank's requests by their id. Most end young, and never get into the map.
type requestTable struct {
	young [32]*request
	old   map[int64]*request
}

func (t *requestTable) slot(id int64) **request { return &t.young[uint64(id)%uint64(len(t.young))] }

func (t *requestTable) find(id int64) *request {
	if q := *t.slot(id); q != nil && q.id == id {
		return q
	}
	return t.old[id]
}

func (t *requestTable) add(q *request) {
	slot := t.slot(q.id)
	if other := *slot; other != nil && other.id != q.id {
		if t.old == nil {
			t.old = map[int64]*request{}
		}
		t.old[other.id] = other
	}
	*slot = q
}

func (t *requestTable) remove(id int64) {
	if slot := t.slot(id); *slot != nil && (*slot).id == id {
		*slot = nil
	} else {
		delete(t.old, id)
	}
}

// latestFirst returns all of them.
func (t *requestTable) latestFirst() []*request {
	all := slices.DeleteFunc(slices.AppendSeq(slices.Clone(t.young[:]), maps.Values(t.old)), func(q *request) bool { return q == nil })
	slices.SortFunc(all, func(a, b *request) int { return cmp.Compare(b.id, a.id) })
	return all
}
