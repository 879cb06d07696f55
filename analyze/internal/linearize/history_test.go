package linearize

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"
)

type kind int

const (
	add kind = iota
	swap
	compareSwap
	read
)

// timed is an operation with the interval in which it took effect.
type timed struct {
	Op
	kind             kind
	operand, compare uint64
	start, end       int64
}

func (o timed) apply(found uint64) uint64 {
	switch {
	case o.kind == add:
		return found + o.operand
	case o.kind == swap, o.kind == compareSwap && found == o.compare:
		return o.operand
	}
	return found
}

func historyOf(ops []timed, final Value) *History {
	adds := !slices.ContainsFunc(ops, func(o timed) bool { return o.kind != add && o.kind != read })
	h := &History{
		Initial: Value{0, true}, Final: final, Commutes: adds, Grows: adds,
		Apply:  func(i int, found uint64) uint64 { return ops[i].apply(found) },
		Before: func(i, j int) bool { return ops[i].end < ops[j].start },
	}
	for _, o := range ops {
		o.Overwrites = o.kind == swap
		h.Ops = append(h.Ops, o.Op)
	}
	return h
}

// randomOps runs a few operations in a real order, and then spoils some of their results.
func randomOps(random *rand.Rand) (ops []timed, final uint64) {
	kinds := [][]kind{{add}, {add, read}, {swap, read}, {compareSwap}, {add, swap, compareSwap, read}}[random.IntN(5)]
	free := make([]int64, 1+random.IntN(4)) // when each chain's last operation ended
	for now := range int64(1 + random.IntN(9)) {
		o := timed{kind: kinds[random.IntN(len(kinds))], operand: random.Uint64N(3), compare: random.Uint64N(3)}
		o.Chain = random.IntN(len(free))
		moment := 100 * (now + 1)
		if free[o.Chain] >= moment {
			continue
		}
		o.start, o.end = max(free[o.Chain]+1, moment-random.Int64N(400)), moment+random.Int64N(250)
		o.Fetches, o.Old = o.kind >= compareSwap || random.IntN(3) > 0, final
		final, free[o.Chain] = o.apply(final), o.end
		if random.IntN(8) == 0 {
			o.Old = random.Uint64N(4)
		}
		ops = append(ops, o)
	}
	return ops, final + uint64(random.IntN(8)/7)
}

func linearizable(ops []timed, final Value) bool {
	if final.Known {
		ops = append(slices.Clone(ops), timed{Op: Op{Fetches: true, Old: final.Bits}, kind: read, start: 1 << 20, end: 1 << 21})
	}
	var history []porcupine.Operation
	for _, o := range ops {
		history = append(history, porcupine.Operation{Input: o, Call: o.start, Return: o.end})
	}
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return uint64(0) },
		Step: func(state, input, _ any) (bool, any) {
			o, value := input.(timed), state.(uint64)
			return !o.Fetches || o.Old == value, o.apply(value)
		},
	}, history)
}

func TestAgreesWithPorcupine(t *testing.T) {
	random, counts := rand.New(rand.NewPCG(1, 2)), map[Verdict]int{}
	for range 20000 {
		ops, left := randomOps(random)
		final := Value{}
		if random.IntN(2) == 0 {
			final = Value{left, true}
		}
		want := Illegal
		if linearizable(ops, final) {
			want = Legal
		}
		if got := Check(historyOf(ops, final)).Verdict; got != want {
			t.Fatalf("verdict %d, want %d, on %+v ending at %+v", got, want, ops, final)
		}
		counts[want]++
	}
	if min(counts[Legal], counts[Illegal]) < 4000 {
		t.Errorf("the histories are lopsided: %v", counts)
	}
}

func TestAnOrderThatWasLegalIsNotTakenForOtherValues(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 5000 {
		ops, left := randomOps(random)
		h := historyOf(ops, Value{left, true})
		Check(h)
		changed := random.IntN(len(ops))
		ops[changed].Old, h.Final.Bits = random.Uint64N(3), left+random.Uint64N(2)
		h.Ops[changed].Old = ops[changed].Old
		if isLegal := Check(h).Verdict == Legal; isLegal != linearizable(ops, h.Final) {
			t.Fatalf("it is wrong to say that %+v ending at %+v is legal: %t", ops, h.Final, isLegal)
		}
	}
}

func fetchAdds(olds ...uint64) (ops []timed) {
	for i, old := range olds {
		ops = append(ops, timed{Op: Op{Chain: i % 2, Fetches: true, Old: old}, kind: add, operand: 1, end: 1})
	}
	return ops
}

func TestTheWitnessOfALostUpdateIsTheTwoThatFoundOneValue(t *testing.T) {
	if result := Check(historyOf(fetchAdds(0, 1, 2, 3, 4), Value{5, true})); result.Verdict != Legal {
		t.Errorf("the legal twin got %+v", result)
	}
	result := Check(historyOf(fetchAdds(0, 1, 2, 2, 3), Value{4, true}))
	if result.Verdict != Illegal || !slices.Equal(result.Witness, []int{2, 3}) {
		t.Errorf("got %+v, want the witness [2 3]", result)
	}
}

func TestALongCounterNeedsNoSearch(t *testing.T) {
	const count = 400_000 // twice what the search allows itself beyond its linear part
	olds := make([]uint64, count)
	for i := range olds {
		olds[i] = uint64(i)
	}
	if result := Check(historyOf(fetchAdds(olds...), Value{count, true})); result.Verdict != Legal {
		t.Errorf("got %+v", result)
	}
}

func TestManyConcurrentWritesMustLeaveOneOfTheirValues(t *testing.T) {
	var ops []timed
	for i := range 300 {
		ops = append(ops, timed{Op: Op{Chain: i}, kind: swap, operand: uint64(i), end: 1})
	}
	if verdict := Check(historyOf(ops, Value{})).Verdict; verdict != Legal {
		t.Errorf("with no final value, the verdict is %d", verdict)
	}
	if verdict := Check(historyOf(ops, Value{1000, true})).Verdict; verdict != Illegal {
		t.Errorf("with a final value that none wrote, the verdict is %d", verdict)
	}
}

func TestASearchPastItsBoundIsUndecided(t *testing.T) {
	var ops []timed
	for chain := range 24 {
		ops = append(ops, timed{Op: Op{Chain: chain}, kind: swap, operand: uint64(chain), end: 1})
	}
	// The swap that leaves the final value has to precede another, which only trying every order would show.
	ops[0].end, ops[1].start = 0, 1
	if result := Check(historyOf(ops, Value{0, true})); result.Verdict != Undecided {
		t.Errorf("got %+v", result)
	}
}

func TestCheckFetchedAgreesWithTheSearch(t *testing.T) {
	random, verdicts := rand.New(rand.NewPCG(5, 6)), map[Verdict]int{}
	for range 5000 {
		ops, _ := randomOps(random)
		h := historyOf(slices.DeleteFunc(ops, func(o timed) bool { return !o.Fetches }), Value{})
		h.Initial, h.Before, h.Commutes, h.Grows = Value{}, nil, false, false
		got, want := CheckFetched(h), Check(h).Verdict
		verdicts[want]++
		if got != want {
			t.Fatalf("got %v, want %v for %+v", got, want, h.Ops)
		}
	}
	if verdicts[Legal] < 100 || verdicts[Illegal] < 100 {
		t.Errorf("want many histories of both kinds, got %v", verdicts)
	}
}
