package codec

import (
	"reflect"
	"unsafe"
)

// previous is the last value that was sent at one place in a message, such as the source buffer of a send. The next is
// sent as its difference from this one. The places form a tree, which both ends grow alike as they first use a branch.
type previous struct {
	*layout
	// image has all of the value's words, with zeros in place of the pointers and the unexported fields.
	image     []int64
	constants []unsafe.Pointer
	children  []*previous
	// bySite has further trees for the same place, or is nil. A program alternates between call sites, and a value
	// differs least from the last one of its own site. Only the outermost value that names a site has these.
	bySite      *[sitesPerPlace]*previous
	isUnderSite bool
}

const sitesPerPlace = 8

func newPrevious(l *layout, isUnderSite bool) *previous {
	if len(l.sites) > 0 && !isUnderSite {
		return &previous{layout: l, bySite: new([sitesPerPlace]*previous)}
	}
	return &previous{layout: l, isUnderSite: isUnderSite,
		image: make([]int64, l.size/wordSize), constants: make([]unsafe.Pointer, len(l.constants)), children: make([]*previous, l.children)}
}

// child returns the place of one of a reference's targets.
func (p *previous) child(r *reference, target int) *previous {
	if child := p.children[r.firstChild+target]; child != nil {
		return child
	}
	return p.addChild(r, target)
}

func (p *previous) addChild(r *reference, target int) *previous {
	child := newPrevious(r.targets[target], p.isUnderSite)
	p.children[r.firstChild+target] = child
	return child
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
