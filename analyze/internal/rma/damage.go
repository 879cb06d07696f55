package rma

import "slices"

// Other accesses cut an access's bytes into ranges, which are judged one by one. A finding that described only the
// first wrong range would depend on those other accesses, and could miss a shift that only the whole shows.

// Damage is an access's packed bytes, put together from all the ranges in which it went wrong.
type Damage struct {
	Want, Got []byte
	// Prior is what the target held before a write, or nil if that is not known for every wrong range.
	Prior  []byte
	report func(*Damage)
}

// BeginDamage marks an access as faulted, and starts its Damage from its packed bytes. report is called once all of its
// ranges have been judged.
func (h *History) BeginDamage(m Member, packed []byte, report func(*Damage)) {
	m.Faulted, m.damage = true, &Damage{slices.Clone(packed), slices.Clone(packed), slices.Clone(packed), report}
}

// AddDamage adds the range's wrong bytes to the access's Damage. It does nothing without an earlier BeginDamage.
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
