package match

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// fold applies a function over a random tree, and lists its calls.
func fold(random *rand.Rand, f func(a, b uint64) uint64, inputs []uint64, calls *[]application) uint64 {
	if len(inputs) == 1 {
		return inputs[0]
	}
	cut := 1 + random.IntN(len(inputs)-1)
	left, right := fold(random, f, inputs[:cut], calls), fold(random, f, inputs[cut:], calls)
	*calls = append(*calls, application{left, right, f(left, right)})
	return f(left, right)
}

func TestAResultIsDerivedOnlyFromEachInputOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	sum, join := func(a, b uint64) uint64 { return a + b }, func(a, b uint64) uint64 { return a*1000003 + b }
	// derives folds the inputs that a library used, and judges the result by those that the ranks gave.
	derives := func(f func(a, b uint64) uint64, commutes bool, given, used []uint64) bool {
		var calls []application
		result := fold(random, f, used, &calls)
		d := derivation{applications: indexApplications(calls), commutes: commutes}
		d.derive(given)
		if !d.isComplete() {
			t.Fatalf("the search gave up on %v", given)
		}
		return d.gives(result, len(given))
	}
	for range 300 {
		distinct := make([]uint64, 3+random.IntN(70))
		for i := range distinct {
			distinct[i] = random.Uint64()
		}
		few := make([]uint64, 3+random.IntN(5))
		for i := range few {
			few[i] = 1 + random.Uint64N(2)
		}
		swapped, repeated := slices.Clone(distinct), slices.Clone(distinct)
		swapped[0], swapped[1], repeated[1] = distinct[1], distinct[0], distinct[0]
		for name, isRight := range map[string]bool{
			"in order":                      derives(join, false, distinct, distinct),
			"out of order":                  !derives(join, false, distinct, swapped),
			"out of order, which commutes":  derives(sum, true, distinct, swapped),
			"one left out":                  !derives(sum, true, distinct, distinct[1:]),
			"one in place of another":       !derives(sum, true, distinct, repeated),
			"one more":                      !derives(sum, true, distinct, append(distinct[:len(distinct):len(distinct)], distinct[0])),
			"equal values":                  derives(sum, true, few, few),
			"equal values, in order":        derives(sum, false, few, few),
			"equal values, one left out":    !derives(sum, true, few, few[1:]),
			"an operand that is the result": derives(func(a, b uint64) uint64 { return max(a, b) }, true, few, few),
		} {
			if !isRight {
				t.Fatalf("%s is misjudged, for %v and %v", name, distinct, few)
			}
		}
	}
}
