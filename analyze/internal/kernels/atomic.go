package kernels

import (
	"fmt"
	"math"
	"strconv"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// device is a GPU, and what it promises of atomics that it shares with the host.
type device struct {
	ordinal                             int64
	atomicWhenPinned, atomicWhenManaged bool
}

// thread is a host thread, or a thread of one launch of a kernel.
type thread struct {
	device               *device // nil on the host
	launch, block, index int64
}

func (t thread) String() string {
	if t.device == nil {
		return fmt.Sprintf("host thread %d", t.index)
	}
	return fmt.Sprintf("GPU %d block %d thread %d", t.device.ordinal, t.block, t.index)
}

// moment is the process's tick and, in a kernel, how many atomics its device had logged.
type moment struct{ tick, count int64 }

// atomic is one atomic instruction.
type atomic struct {
	model.Call
	thread
	class                    schema.Class
	size                     int64
	found, operand, expected uint64
	left                     uint64
	began, ended             moment
}

// before reports whether it was over when the other began.
func (a *atomic) before(other *atomic) bool {
	return a.ended.tick < other.began.tick || a.device != nil && a.device == other.device && a.ended.count < other.began.count
}

func (a *atomic) overlaps(other *atomic) bool { return !a.before(other) && !other.before(a) }

func (a *atomic) signed(bits uint64) int64 { return int64(bits<<(64-8*a.size)) >> (64 - 8*a.size) }

func (a *atomic) float(bits uint64) float64 {
	if a.size == 4 {
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

func (a *atomic) less(x, y uint64) bool {
	switch a.class {
	case schema.ClassFloat:
		return a.float(x) < a.float(y)
	case schema.ClassSigned:
		return a.signed(x) < a.signed(y)
	}
	return x < y
}

func (a *atomic) sum(sign int64) uint64 {
	if a.class != schema.ClassFloat {
		return a.found + uint64(sign)*a.operand
	}
	sum := a.float(a.found) + float64(sign)*a.float(a.operand)
	if a.size == 4 {
		return uint64(math.Float32bits(float32(sum)))
	}
	return math.Float64bits(sum)
}

func choose(condition bool, then, otherwise uint64) uint64 {
	if condition {
		return then
	}
	return otherwise
}

// result is what it must have left in its word, before that is cut to size.
func (a *atomic) result() uint64 {
	switch found, operand := a.found, a.operand; a.Operation.Variant {
	case schema.VariantAdd:
		return a.sum(1)
	case schema.VariantSubtract:
		return a.sum(-1)
	case schema.VariantExchange, schema.VariantStore:
		return operand
	case schema.VariantCompareSwap:
		return choose(found == a.expected, operand, found)
	case schema.VariantAnd:
		return found & operand
	case schema.VariantOr:
		return found | operand
	case schema.VariantXor:
		return found ^ operand
	case schema.VariantNand:
		return ^(found & operand)
	case schema.VariantMin:
		return choose(a.less(operand, found), operand, found)
	case schema.VariantMax:
		return choose(a.less(found, operand), operand, found)
	case schema.VariantIncrement:
		return choose(found >= operand, 0, found+1)
	case schema.VariantDecrement:
		return choose(found == 0 || found > operand, operand, found-1)
	}
	return a.found
}

// counts reports whether it does arithmetic on its word, as opposed to setting it or some of its bits.
func (a *atomic) counts() bool {
	switch a.Operation.Variant {
	case schema.VariantAdd, schema.VariantSubtract, schema.VariantIncrement, schema.VariantDecrement, schema.VariantMin, schema.VariantMax:
		return true
	}
	return false
}

func (a *atomic) format(bits uint64) string {
	const likeAPointer = 1 << 32
	switch {
	case a.class == schema.ClassFloat:
		return strconv.FormatFloat(a.float(bits), 'g', -1, int(8*a.size))
	case a.class == schema.ClassSigned:
		return strconv.FormatInt(a.signed(bits), 10)
	case bits >= likeAPointer:
		return fmt.Sprintf("%#x", bits)
	}
	return strconv.FormatUint(bits, 10)
}

func (a *atomic) line() model.Line {
	return a.Line("%s by %s found %s and left %s", a.Operation.Name, a.thread, a.format(a.found), a.format(a.left))
}
