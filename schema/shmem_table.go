package schema

import "strings"

// shmemTable expands the lines of a table into one SHMEM library's functions.
type shmemTable struct {
	prefix     string
	operations []*Operation
}

// shmemLine is a family of functions.
type shmemLine struct {
	// names has "T" where a type's name goes.
	names     string
	types     string
	kind      Kind
	variant   Variant
	operator  Operator
	flags     Flags
	signature string // may end in "-> " and a Return
}

// shmemTypes gives the element that each word in a function's name stands for, on a 64-bit platform.
var shmemTypes = func() map[string]int {
	types := map[string]int{}
	for element, names := range map[string]string{
		"byte": "mem", "16 bytes": "128", "int8_t": "char schar int8", "int16_t": "short int16", "int32_t": "int int32",
		"int64_t": "long longlong int64 ptrdiff", "uint8_t": "uchar uint8 8", "uint16_t": "ushort uint16 16 half bfloat16",
		"uint32_t": "uint uint32 32", "uint64_t": "ulong ulonglong uint64 size 64", "float": "float", "double": "double",
		"long double": "longdouble", "float _Complex": "complexf", "double _Complex": "complexd",
	} {
		for name := range strings.FieldsSeq(names) {
			types[name] = elementNamed(element)
		}
	}
	return types
}()

func (t *shmemTable) add(line shmemLine) {
	params, returns, found := strings.Cut(line.signature, "-> ")
	if !found {
		returns = string(ReturnNothing)
	}
	types := strings.Fields(line.types)
	if len(types) == 0 {
		types = []string{"mem"}
	}
	for name := range strings.FieldsSeq(line.names) {
		for _, typeName := range types {
			operation := newOperation(t.prefix+strings.ReplaceAll(name, "T", typeName), LayerSHMEM, line.kind, line.variant,
				shmemForm(name), Return(returns), params)
			operation.Element = shmemTypes[typeName]
			operation.Operator = line.operator
			operation.Flags = line.flags
			t.operations = append(t.operations, operation)
		}
	}
}

func shmemForm(name string) Form {
	switch {
	case strings.Contains(name, "_nbi"):
		return FormNonblocking
	case strings.Contains(name, "test"):
		return FormPoll
	}
	return FormBlocking
}

// plain appends functions that have no type.
func (t *shmemTable) plain(names string, kind Kind, variant Variant, signature string) {
	t.add(shmemLine{names: names, kind: kind, variant: variant, signature: signature})
}

// withContext appends a family both without and with a context argument.
func (t *shmemTable) withContext(line shmemLine) {
	t.add(line)
	line.names, line.signature = "ctx_"+strings.Join(strings.Fields(line.names), " ctx_"), "ctx "+line.signature
	t.add(line)
}

// transfer appends a put or a get for each type and each size. "T" in names stands for the size, whereas a type is a
// prefix.
func (t *shmemTable) transfer(names, types, sizes string, variant Variant, signature string) {
	for name := range strings.FieldsSeq(names) {
		line := shmemLine{names: "T_" + strings.ReplaceAll(name, "T", ""), types: types, kind: KindAccess, variant: variant, signature: signature}
		t.withContext(line)
		line.names, line.types = name, sizes
		if sizes != "" {
			t.withContext(line)
		}
	}
}

func atomicLine(names, types string, operator Operator, signature string) shmemLine {
	return shmemLine{names: names, types: types, kind: KindAccess, variant: VariantAtomic, operator: operator, signature: signature}
}

// fetching appends an atomic that returns the old value, and its nonblocking form.
func (t *shmemTable) fetching(name, types string, operator Operator, signature string) {
	t.withContext(atomicLine("T_atomic_"+name, types, operator, signature+" -> value"))
	t.withContext(atomicLine("T_atomic_"+name+"_nbi", types, operator, "recvbuf "+signature))
}

// update appends an atomic in its non-fetching, fetching and nonblocking forms.
func (t *shmemTable) update(name, types string, operator Operator, signature string) {
	t.withContext(atomicLine("T_atomic_"+name, types, operator, signature))
	t.fetching("fetch_"+name, types, operator, signature)
}

// watches appends the waits and tests of a set of words.
func (t *shmemTable) watches(types string, variant Variant, words, waitReturns string) {
	for _, form := range [][2]string{{"", " cmp value"}, {"_vector", " cmp values"}} {
		line := shmemLine{types: types, kind: KindWatch, variant: variant}
		line.names, line.signature = "T_wait_until_"+string(variant)+form[0], words+form[1]+waitReturns
		t.add(line)
		line.names, line.signature = "T_test_"+string(variant)+form[0], words+form[1]+" -> answer"
		t.add(line)
	}
}

// reductions appends a reduction for each operator. "OP" in name stands for the operator.
func (t *shmemTable) reductions(name, integers, reals, complexes, signature string) {
	for _, each := range []struct {
		name     string
		operator Operator
		types    string
	}{
		{"and", OperatorBand, integers}, {"or", OperatorBor, integers}, {"xor", OperatorBxor, integers},
		{"max", OperatorMax, reals}, {"min", OperatorMin, reals},
		{"sum", OperatorSum, reals + " " + complexes}, {"prod", OperatorProd, reals + " " + complexes},
	} {
		t.add(shmemLine{names: strings.ReplaceAll(name, "OP", each.name), types: each.types, kind: KindCollective,
			variant: VariantAllreduce, operator: each.operator, signature: signature})
	}
}
