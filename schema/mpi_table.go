package schema

import "strings"

// mpiTable expands the lines of the table into MPI's functions, by the standard's naming rules. A signature lists a
// function's parameters in order, as words of the vocabulary in param.go.
type mpiTable []*Operation

// add appends one function for each of names, and returns the last.
func (t *mpiTable) add(names string, kind Kind, variant Variant, signature string) *Operation {
	for name := range strings.FieldsSeq(names) {
		operation := newOperation("MPI_"+name, LayerMPI, kind, variant, FormBlocking, ReturnCode, signature)
		operation.LargeCount, operation.Form = strings.HasSuffix(name, "_c"), formOf(operation)
		*t = append(*t, operation)
	}
	return (*t)[len(*t)-1]
}

func formOf(operation *Operation) Form {
	switch {
	case operation.Takes(RoleFlag):
		return FormPoll
	case operation.Kind == KindAccess:
		return FormNonblocking
	case !operation.Takes(RoleRequest) || operation.Kind == KindReady:
		return FormBlocking
	case strings.Contains(operation.Name, "_init"):
		return FormPersistent
	}
	return FormNonblocking
}

// large appends functions together with their large-count forms, whose names end in _c. Barriers have no such form.
func (t *mpiTable) large(names string, kind Kind, variant Variant, signature string) {
	for name := range strings.FieldsSeq(names) {
		if t.add(name, kind, variant, signature).Variant != VariantBarrier {
			t.add(name+"_c", kind, variant, signature)
		}
	}
}

// family appends the blocking and nonblocking forms of each name, and the persistent form unless persistentTail is
// empty. A tail is the parameters that a form has after signature.
func (t *mpiTable) family(names string, kind Kind, variant Variant, signature, blockingTail, persistentTail string) {
	for name := range strings.FieldsSeq(names) {
		t.large(name, kind, variant, signature+" "+blockingTail)
		t.large("I"+strings.ToLower(name), kind, variant, signature+" request")
		if persistentTail != "" {
			t.large(name+"_init", kind, variant, signature+" "+persistentTail)
		}
	}
}

func (t *mpiTable) collective(name string, variant Variant, signature string) {
	t.family(name, KindCollective, variant, signature, "", "info request")
	// Open MPI 4 has the persistent form as an extension.
	t.add(name+"_init", KindCollective, variant, signature+" info request").Name = "MPIX_" + name + "_init"
}

// access appends a one-sided call and its request-based form.
func (t *mpiTable) access(name string, variant Variant, signature string) {
	t.large(name, KindAccess, variant, signature)
	t.large("R"+strings.ToLower(name), KindAccess, variant, signature+" request")
}

// fileAccesses appends every form of reading or of writing a file. buffer is the signature of the buffer's parameters.
func (t *mpiTable) fileAccesses(verb, buffer string) {
	add := func(variant Variant, signature, blocking, nonblocking, split string) {
		names := strings.NewReplacer("*", verb).Replace
		t.large(names(blocking), KindFileAccess, variant, signature+"status")
		t.large(names(nonblocking), KindFileAccess, variant, signature+"request")
		for name := range strings.FieldsSeq(names(split)) {
			t.add(name+"_begin", KindFileAccess, variant, signature).Form = FormNonblocking
			t.add(name+"_begin_c", KindFileAccess, variant, signature).Form = FormNonblocking
			t.add(name+"_end", KindFileEnd, variant, "file address status")
		}
	}
	add(VariantExplicit, "file displacement "+buffer, "File_*_at File_*_at_all", "File_i*_at File_i*_at_all", "File_*_at_all")
	add(VariantOwnPointer, "file "+buffer, "File_* File_*_all", "File_i* File_i*_all", "File_*_all")
	add(VariantSharedPointer, "file "+buffer, "File_*_shared", "File_i*_shared", "")
	add(VariantOrdered, "file "+buffer, "File_*_ordered", "", "File_*_ordered")
}

// query appends a query, and its _c and _x forms, whose answers have 64 bits.
func (t *mpiTable) query(name string, variant Variant, signature string) {
	t.large(name, KindQuery, variant, signature)
	t.add(name+"_x", KindQuery, variant, signature).LargeCount = true
}
