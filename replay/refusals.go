package replay

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/replay/internal/script"
)

// refusals counts the calls that cannot be replayed, by function name and reason.
type refusals map[string]*refusal

type refusal struct {
	rank  int
	count int64
}

func (r refusals) add(op *script.Op, reason string) {
	key := op.Name() + ": " + reason
	if r[key] == nil {
		r[key] = &refusal{rank: op.Rank}
	}
	r[key].count++
}

func (r refusals) err() error {
	const most = 8
	if len(r) == 0 {
		return nil
	}
	// List last the calls that are refused only because they use an object of another refused call.
	follows := func(key string) int { return strings.Count(key, "it uses") }
	keys := slices.SortedFunc(maps.Keys(r), func(a, b string) int { return cmp.Or(follows(a)-follows(b), strings.Compare(a, b)) })
	var reasons []string
	for _, key := range keys[:min(len(keys), most)] {
		reasons = append(reasons, fmt.Sprintf("%s (%s, first on rank %d)", key, count(r[key].count, "call"), r[key].rank))
	}
	text := "cannot replay " + strings.Join(reasons, "; ")
	if strings.Contains(text, script.ErrUnmodelled.Error()) {
		text += "; --skip-unmodelled leaves out the calls that are recorded by name only"
	}
	return errors.New(text)
}
