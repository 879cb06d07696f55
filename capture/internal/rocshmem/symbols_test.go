package rocshmem

import (
	"slices"
	"strings"
	"testing"

	"github.com/ianlancetaylor/demangle"

	"github.com/verbatim-hpc/verbatim/schema"
)

// The declarations are those of rocSHMEM's headers, one of each shape.
func TestSymbolsDemangleToTheirDeclarations(t *testing.T) {
	const stream, team, context = "ihipStream_t*", "unsigned long*", "rocshmem::rocshmem_ctx"
	const config = "rocshmem::rocshmem_team_config_t const*"
	declared := map[string][]string{
		"init":                           {},
		"init_attr":                      {"unsigned int", "rocshmem::rocshmem_init_attr_t*"},
		"calloc":                         {"unsigned long", "unsigned long"},
		"free":                           {"void*"},
		"ctx_create":                     {"long", context + "*"},
		"team_split_strided":             {team, "int", "int", "int", config, "long", team + "*"},
		"putmem_signal_on_stream":        {"void*", "void const*", "unsigned long", "unsigned long*", "unsigned long", "int", "int", stream},
		"signal_wait_until_on_stream":    {"unsigned long*", "int", "unsigned long", stream},
		"signal_add_on_stream":           {"unsigned long*", "unsigned long", "int", stream},
		"ctx_ulong_broadcast":            {context, team, "unsigned long*", "unsigned long const*", "int", "int"},
		"ctx_float_sum_reduce_on_stream": {context, team, "float*", "float const*", "int", stream},
		"ctx_int_broadcast" + schema.OverActiveSet: {context, "int*", "int const*", "int", "int", "int", "int", "int", "long*"},
		"team_split_2d":                {team, "int", config, "long", team + "*", config, "long", team + "*"},
		"fcollectmem_on_stream":        {team, "void*", "void const*", "unsigned long", stream},
		"ctx_int_or_reduce_scatter":    {context, team, "int*", "int const*", "int"},
		"double_test":                  {"double*", "int", "double"},
		"ctx_double_g":                 {context, "double const*", "int"},
		"longlong_atomic_fetch":        {"long long*", "int"},
		"ulong_wait_until_some_vector": {"unsigned long*", "unsigned long", "unsigned long*", "int const*", "int", "unsigned long*"},
	}
	functions := Functions()
	for name, parameters := range declared {
		at := slices.IndexFunc(functions, func(f Function) bool { return f.Name == "rocshmem_"+name })
		if at < 0 {
			t.Fatalf("rocshmem_%s is not in the table", name)
		}
		if got, want := demangle.Filter(functions[at].Symbol), "rocshmem::rocshmem_"+strings.TrimSuffix(name, schema.OverActiveSet)+"("+strings.Join(parameters, ", ")+")"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
