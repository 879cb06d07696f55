// Command generate writes the recorder's C view of the table of operations, and its wrappers.
package main

import (
	"embed"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/verbatim-hpc/verbatim/schema"
)

//go:embed *.tmpl
var templates embed.FS

var layers = []string{string(schema.LayerMPI), string(schema.LayerUCP), string(schema.LayerSHMEM), string(schema.LayerDevice), string(schema.LayerNCCL),
	string(schema.LayerOFI)}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate FOLDER")
	}
	for _, name := range []string{"table.h", "table.c", "wrappers.c", "ucp.c", "shmem.c"} {
		if err := write(filepath.Join(os.Args[1], name)); err != nil {
			log.Fatal(err)
		}
	}
}

func write(path string) error {
	name := filepath.Base(path) + ".tmpl"
	source, err := template.New(name).Funcs(template.FuncMap{
		"upper":      strings.ToUpper,
		"identifier": func(name string) string { return strings.ReplaceAll(name, ".", "_") },
		"isFunction": func(operation *schema.Operation) bool { return !strings.Contains(operation.Name, ".") },
		"floating":   floatingType,
		"takesUniqueID": func(operation *schema.Operation) bool {
			return operation.Name == "ncclCommInitRank" || operation.Name == "ncclCommInitRankConfig"
		},
		"next": func(index int) int { return index + 1 },
	}).ParseFS(templates, name)
	if err != nil {
		return err
	}
	var text strings.Builder
	err = source.Execute(&text, struct {
		Operations []*schema.Operation
		Elements   []schema.Element
		Enums      map[string]map[string]int64
		Constants  map[string]int64
		Operators  []string
	}{schema.Operations(), schema.Elements(), enums(), constants, operatorNames()})
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text.String()), 0o666)
}

// floatingType returns the C type of a function's values if they are floating-point, and so are not passed as machine
// words. Otherwise it returns "".
func floatingType(operation *schema.Operation) string {
	element := schema.Elements()[operation.Element]
	isValue := func(param schema.Param) bool { return param.Role == schema.RoleValue && !param.Array }
	passesValue := slices.ContainsFunc(operation.Params, isValue) || operation.Returns == schema.ReturnValue
	if passesValue && (element.Class == schema.ClassFloat || element.Class == schema.ClassExtended) {
		return element.Name
	}
	return ""
}

func operatorNames() []string {
	var names []string
	for operator := schema.OperatorNone; operator <= schema.OperatorPremulSum; operator++ {
		names = append(names, operator.String())
	}
	return names
}

// enums returns each C enum's members, without their prefix.
func enums() map[string]map[string]int64 {
	used := map[string][]string{"operator": operatorNames(), "layer": layers}
	for role := schema.RoleOther; role.String() != "unknown"; role++ {
		used["role"] = append(used["role"], role.String())
	}
	use := func(enum, member string) {
		if !slices.Contains(used[enum], member) {
			used[enum] = append(used[enum], member)
		}
	}
	for _, operation := range schema.Operations() {
		use("kind", string(operation.Kind))
		use("variant", string(operation.Variant))
		use("returns", string(operation.Returns))
		use("form", string(operation.Form))
		for _, param := range operation.Params {
			use("encoding", string(param.Encoding))
		}
	}
	for _, element := range schema.Elements() {
		use("class", string(element.Class))
		use("shape", string(element.Shape))
	}
	all := maps.Clone(storedEnums)
	for enum, members := range used {
		all[enum] = map[string]int64{"limit": int64(len(members))}
		for value, member := range members {
			all[enum][member] = int64(value)
		}
	}
	return all
}
