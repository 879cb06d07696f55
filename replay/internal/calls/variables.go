package calls

import (
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
)

// The variables that every rank has.
var (
	// RankVariable holds the process's own rank.
	RankVariable    = &plan.Variable{Class: &plan.Class{Name: "rank", CType: "int"}}
	sizeVariable    = &plan.Variable{Class: &plan.Class{Name: "ranks", CType: "int"}, Slot: 1}
	flagVariable    = &plan.Variable{Class: &plan.Class{Name: "flag", CType: "int"}, Slot: 2}
	indexVariable   = &plan.Variable{Class: &plan.Class{Name: "which", CType: "int"}, Slot: 3}
	commonVariables = []*plan.Variable{RankVariable, sizeVariable, flagVariable, indexVariable, pathVariable, answerVariables[0], answerVariables[1]}
)

// pool allocates a rank's variables of one class, and reuses released ones first.
type pool struct {
	count int
	idle  []*plan.Variable
	only  *plan.Variable // the variable of singleton
}

func (r *rank) pool(class *plan.Class) *pool {
	if r.pools[class] == nil {
		r.pools[class] = &pool{}
	}
	return r.pools[class]
}

func (r *rank) newVariable(class *plan.Class) *plan.Variable {
	p := r.pool(class)
	if n := len(p.idle) - 1; n >= 0 {
		variable := p.idle[n]
		p.idle = p.idle[:n]
		return variable
	}
	p.count, r.slots = p.count+1, r.slots+1
	return &plan.Variable{Class: class, Index: p.count - 1, Slot: r.slots - 1}
}

func (r *rank) releaseVariable(variable *plan.Variable) {
	p := r.pool(variable.Class)
	p.idle = append(p.idle, variable)
}

// sole returns the rank's single variable of a class, which needs no initial value.
func (r *rank) sole(class *plan.Class) *plan.Variable {
	return r.singleton(class, func(*plan.Variable) {})
}

// singleton returns the rank's single variable of a class. On first use, it calls make to initialise the variable.
func (r *rank) singleton(class *plan.Class, make func(*plan.Variable)) *plan.Variable {
	p := r.pool(class)
	if p.only == nil {
		p.only = r.newVariable(class)
		make(p.only)
	}
	return p.only
}

func (r *rank) bind(object *script.Object, class *plan.Class) *plan.Variable {
	r.objects[object] = r.newVariable(class)
	return r.objects[object]
}

func (r *rank) unbind(object *script.Object) {
	if variable := r.objects[object]; variable != nil {
		r.releaseVariable(variable)
	}
	delete(r.objects, object)
	delete(r.preparedTypes, object)
}

// variable returns the variable that holds an object. It refuses the operation if the object's creation was refused.
func (r *rank) variable(object *script.Object) *plan.Variable {
	if r.objects[object] == nil {
		r.refuse("it uses an object that could not be made")
		return flagVariable
	}
	return r.objects[object]
}
