package redact

import (
	"slices"
	"strings"
)

// firstSetting returns the variable that the first words of a launch line set, as NAME=VALUE, and how many words they
// are. The forms are "--mca NAME VALUE", "-genv NAME VALUE", "-x NAME=VALUE", and NAME=VALUE after env. For any other
// word it returns "" and 1.
func firstSetting(words []string) (variable string, length int) {
	flag, isFlag := strings.TrimLeft(words[0], "-"), strings.HasPrefix(words[0], "-")
	switch {
	case !isFlag && strings.Contains(words[0], "="):
		return words[0], 1
	case !isFlag || len(words) < 2:
	case variableFlag.MatchString(flag) && strings.Contains(words[1], "=") && flag != "export":
		return words[1], 2
	case len(words) < 3:
	case mcaFlag.MatchString(flag):
		return "OMPI_MCA_" + words[1] + "=" + words[2], 3
	case flag == "env" || flag == "genv":
		return words[1] + "=" + words[2], 3
	}
	return "", 1
}

// SettingsIn returns the variables that a launch line sets, as NAME=VALUE.
func SettingsIn(launcher []string) (variables []string) {
	for len(launcher) > 0 {
		variable, length := firstSetting(launcher)
		if variable != "" {
			variables = append(variables, variable)
		}
		launcher = launcher[length:]
	}
	return variables
}

// WithoutSettings returns a launch line that does not set the variables of these names.
func WithoutSettings(launcher, names []string) (rest []string) {
	for len(launcher) > 0 {
		variable, length := firstSetting(launcher)
		if name, _, _ := strings.Cut(variable, "="); !slices.Contains(names, name) {
			rest = append(rest, launcher[:length]...)
		}
		launcher = launcher[length:]
	}
	return rest
}
