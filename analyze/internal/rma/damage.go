package rma

import "slices"

// Other accesses cut an access's bytes into ranges, which are judged one by one. A finding that described only the first
// wrong range would depend on those accesses, and miss a shift that the whole shows.

// Damage is an access's packed bytes, put together from all the ranges in which it went wrong.
type Damage struct {
	Want, Got []byte
	// Prior is what the target held before a write, or nil if that is not known of every such range.
	Prior  []byte
	report func(*Damage)
}

// BeginDamage faults an access whose packed bytes are given. Once all of its ranges have been judged, report is called.
func (h *History) BeginDamage(m Member, packed []byte, report func(*Damage)) {
	m.Faulted, m.damage = true, &Damage{slices.Clone(packed), slices.Clone(packed), slices.Clone(packed), report}
}

// AddDamage takes the range's wrong bytes. It ignores an access that has no damage.
func (h *History) AddDamage(m Member, got []byte) {
	d := m.damage
	if d == nil {
		return
	}
	h.scatterInto(d.Want, m, h.Fold.Result())
	h.scatterInto(d.Got, m, got)
	if h.Prior == nil {
		d.Prior = nil
	} else if d.Prior != nil {
		h.scatterInto(d.Prior, m, h.Prior)
	}
}

func (a *Access) reportDamage() {
	if a.damage != nil {
		a.damage.report(a.damage)
		a.damage = nil
	}
}
