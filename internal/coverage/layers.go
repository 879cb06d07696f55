package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/schema"
)

var (
	typeName = regexp.MustCompile(`^(float|double|longdouble|half|bfloat16|complex[fd]|[su]?char|u?(short|long|longlong|int\d*)|size|ptrdiff)_`)
	sizeName = regexp.MustCompile(`\B(mem|8|16|32|64|128)(_|$)`)
)

// families returns the library's functions, with one name for those that differ only in type, size or context.
func families(library *regexp.Regexp, keep func(*schema.Operation) bool) (names []string) {
	for _, operation := range schema.Operations() {
		if !library.MatchString(operation.Name) || !keep(operation) {
			continue
		}
		name := library.ReplaceAllString(operation.Name, "")
		if operation.Kind != schema.KindOpen && operation.Variant != schema.VariantClose {
			name = strings.TrimPrefix(name, "ctx_")
		}
		name = sizeName.ReplaceAllString(typeName.ReplaceAllString(name, "T_"), "N$2")
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func otherLayers() string {
	text := `
## UCP and SHMEM

These are checked, or are followed so that others can be. The prefix is left out. ` + "`T`" + ` stands for a type, and ` + "`N`" + `
for a size or ` + "`mem`" + `. A function's ` + "`ctx_`" + ` form is included. Others are not intercepted.

| Library | Functions |
|---|---|
`
	var unmodelled []string
	for _, library := range [][2]string{
		{"UCP", `^ucp_`}, {"OpenSHMEM", `^shmemx?_`}, {"rocSHMEM", `^rocshmem_`}, {"NVSHMEM", `^nvshmem(x|id)?_`},
	} {
		prefix := regexp.MustCompile(library[1])
		text += fmt.Sprintf("| %s | %s |\n", library[0], list(families(prefix, func(o *schema.Operation) bool { return o.Kind != schema.KindUnmodelled })))
		unmodelled = append(unmodelled, families(prefix, func(o *schema.Operation) bool { return o.Kind == schema.KindUnmodelled })...)
	}
	return text + `
A UCP reply is matched by its data at any client if the requests were equal or the hosts have different clocks,
so it may reach the wrong one unnoticed.

OpenSHMEM's old ` + "`start_pes`, `shmalloc`, `shmemalign`, `shrealloc` and `shfree`" + ` are followed too. UCP's generic
datatypes count as unchecked. So do these of rocSHMEM's and NVSHMEM's; the reductions that do not scatter are NVSHMEM's, and unchecked only for 16-bit floating-point types:

` + list(unmodelled) + "\n" + libfabric()
}

func libfabric() string {
	named := func(modelled bool) string {
		return list(families(regexp.MustCompile(`^fi_`), func(o *schema.Operation) bool { return (o.Kind != schema.KindUnmodelled) == modelled }))
	}
	return `
## libfabric

These are checked, or are followed so that others can be, within the limits in [libfabric.md](libfabric.md). The prefix is left out.

` + named(true) + `

These count as unchecked:

` + named(false) + "\n"
}
