package codec

import (
	"math/bits"
	"reflect"
	"unsafe"
)

// previous is the last value that was sent at one place in a message, such as the source buffer of a send. The next is
// sent as its difference from this one. The places form a tree, which both ends grow alike as they first use a branch.
type previous struct {
	*layout
	// image has all of the value's words, with zeros in place of the references and the unexported fields. It has the
	// constants as plain addresses, which the garbage collector does not follow, so keptAlive has them as well.
	image     []int64
	keptAlive []unsafe.Pointer
	children  []*previous
	// bySite has further trees for the same place, or is nil. A program alternates between call sites, and a value
	// differs least from the last one of its own site. Only the outermost value that names a site has these.
	bySite      *[sitesPerPlace]*previous
	isUnderSite bool
	emptySlice  reflect.Value // see Decoder.newElements
}

const sitesPerPlace = 8

func newPrevious(l *layout, isUnderSite bool) *previous {
	if len(l.sites) > 0 && !isUnderSite {
		return &previous{layout: l, bySite: new([sitesPerPlace]*previous)}
	}
	return &previous{layout: l, isUnderSite: isUnderSite,
		image: make([]int64, len(l.masks)), keptAlive: make([]unsafe.Pointer, bits.OnesCount64(l.constantWords)), children: make([]*previous, len(l.targets))}
}

func (p *previous) setConstant(word int, pointer unsafe.Pointer) {
	earlierConstants := p.constantWords & (1<<word - 1)
	p.keptAlive[bits.OnesCount64(earlierConstants)], p.image[word] = pointer, int64(uintptr(pointer))
}

// child returns the place of one of the layout's targets.
func (p *previous) child(target int) *previous {
	if p.children[target] == nil {
		p.addChild(target)
	}
	return p.children[target]
}

// addChild is kept out of line, so that child is small enough to be inlined.
//
//go:noinline
func (p *previous) addChild(target int) {
	p.children[target] = newPrevious(p.targets[target], p.isUnderSite)
}

// forSite returns the tree for the call sites with an index.
func (p *previous) forSite(index byte) *previous {
	if p.bySite[index] == nil {
		p.bySite[index] = newPrevious(p.layout, true)
	}
	return p.bySite[index]
}

// roots has the places of the values that no reference leads to: a message itself, and the parts of constants.
type roots map[reflect.Type]*previous

func rootFor[T any](all roots) *previous {
	t := reflect.TypeFor[T]()
	if all[t] == nil {
		all[t] = newPrevious(layoutOf[T](), false)
	}
	return all[t]
}
