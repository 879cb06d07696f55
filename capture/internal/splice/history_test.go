package splice

import (
	"reflect"
	"strings"
	"testing"
)

// storedFields lists the fields of this package's types that gob stores.
func storedFields(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Map:
		return storedFields(t.Key()) + storedFields(t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return storedFields(t.Elem())
	}
	if t.Kind() != reflect.Struct || t.PkgPath() != reflect.TypeFor[History]().PkgPath() {
		return ""
	}
	var names []string
	for field := range t.Fields() {
		if field.IsExported() {
			names = append(names, field.Name+storedFields(field.Type))
		}
	}
	return "(" + strings.Join(names, " ") + ")"
}

// Gob matches fields by name and skips those that it does not know, so a rename would misread old traces silently.
func TestTheHistoryKeepsItsFieldNames(t *testing.T) {
	const request = "(Channels(Comm From To Tag) Peers Thread Comm Destination Moves)"
	const want = "(Operations Size Comms(Identity Definition Children Users) Roots " +
		"Messages(Tallies(Channel(Comm From To Tag) Half)(Count Thread Shared Tangled) Pending" + request + " Templates" + request + " Robbers(Comm From To Tag)) " +
		"Exposure(Windows(Identity Comm) Regions(Window Start Size Blocks(Bytes Digest)) Unflushed(Window Peer Context) Engaged Barriers Kept HadWindows) " +
		"Relics(Handle Request Epoch Peer)(Event Name Serial Window) Serial Open(Entry Name) Overlapped HadFiles " +
		"Content(IsUsed Definitions(Event Name Serial Window) Receives(Event Name Serial Window)))"
	if got := storedFields(reflect.TypeFor[History]()); got != want {
		t.Errorf("traces hold\n%s\nand this build reads\n%s", want, got)
	}
}
