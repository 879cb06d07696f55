package schema

import "strings"

// mpiTable expands the lines of the table into MPI's functions, by the standard's naming rules.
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

// large appends functions and, for those that take a count, their large-count twins.
func (t *mpiTable) large(names string, kind Kind, variant Variant, signature string) {
	for name := range strings.FieldsSeq(names) {
		if t.add(name, kind, variant, signature).Variant != VariantBarrier {
			t.add(name+"_c", kind, variant, signature)
		}
	}
}

// family appends the blocking, nonblocking and (given its tail) persistent form of each name.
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

func (t *mpiTable) access(name string, variant Variant, signature string) {
	t.large(name, KindAccess, variant, signature)
	t.large("R"+strings.ToLower(name), KindAccess, variant, signature+" request")
}
