package script

import (
	"slices"
	"strings"
	"testing"
	"unicode"

	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// scheduled returns each rank's collective calls in the order of a replay, with "!" after one that is refused. A call is
// a letter that names it and a digit for its stream. "a" and "A" are on one communicator. All were enqueued before any
// ended.
func scheduled(ranks []string) []string {
	s, pairings := newSchedule(len(ranks)), map[byte]*Pairing{}
	for index, calls := range ranks {
		for i, name := range strings.Fields(calls) {
			if pairings[name[0]] == nil {
				pairings[name[0]] = &Pairing{}
			}
			ran := schema.Event{Seq: int64(100 + i), Parent: int64(1 + i), Stream: int64(name[1])}
			match := Match{Channel: Channel{Scope: lowered.Scope(unicode.ToLower(rune(name[0])))}, Pairing: pairings[name[0]]}
			op := &Op{Rank: index, Seq: ran.Seq, Tag: int64(name[0]), Operation: schema.Lookup("ncclAllReduce"), Matches: []Match{match}}
			s.hold(&rank{index: index, latestSeq: ran.Seq, call: &call{Event: ran}}, op)
		}
	}
	orders := make([]string, len(ranks))
	for len(s.turns) > 0 {
		op := s.release()[0]
		orders[op.Rank] += string(rune(op.Tag))
		if op.Refusal != "" {
			orders[op.Rank] += "!"
		}
	}
	return orders
}

func TestOverlappingCallsGetOneOrder(t *testing.T) {
	for name, c := range map[string]struct{ ranks, want []string }{
		"an order that works is kept":    {[]string{"a1 b2 c1", "a1 c1", "b2 c1"}, []string{"abc", "ac", "bc"}},
		"opposite orders":                {[]string{"a1 b1 c2 d2", "c2 d2 a1 b1"}, []string{"abcd", "abcd"}},
		"three orders":                   {[]string{"a1 b2 c3", "b2 c3 a1", "c3 a1 b2"}, []string{"abc", "abc", "abc"}},
		"a cycle of three pairs":         {[]string{"a1 c2", "b1 a2", "c1 b2"}, []string{"ac", "ab", "cb"}},
		"only one rank has a choice":     {[]string{"a1 b2", "b1 a1"}, []string{"ba", "ba"}},
		"the job itself did not wait":    {[]string{"a1 b1", "b1 a1"}, []string{"ab", "ba"}},
		"a communicator keeps its order": {[]string{"a1 A2", "A1 a1"}, []string{"aA", "Aa"}},
		"no call is free to move past":   {[]string{"a1 x2 b2", "b1 y2 a2"}, []string{"axb!", "bya"}},
	} {
		if got := scheduled(c.ranks); !slices.Equal(got, c.want) {
			t.Errorf("%s: want %q, got %q", name, c.want, got)
		}
	}
}
