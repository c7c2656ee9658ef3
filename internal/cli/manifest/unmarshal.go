package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	strictjson "sigs.k8s.io/json"
)

// Unmarshal decodes JSON into an API object, and returns the fields that the object does not have.
// Its errors name the field.
func Unmarshal(data []byte, into runtime.Object) (unknown []error, err error) {
	if hasHugeExponent(data) {
		if err := checkQuantities(data); err != nil {
			return nil, err
		}
	}
	unknown, err = strictjson.UnmarshalStrict(data, into, strictjson.DisallowUnknownFields)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("%s: found %s, expected %s", mismatch.Field, mismatch.Value, mismatch.Type)
	}
	if err != nil {
		return nil, cmp.Or(checkQuantities(data), err)
	}
	return unknown, nil
}

// hasHugeExponent finds a number such as 1e999999999, which Kubernetes would work out digit by digit.
func hasHugeExponent(text []byte) bool {
	for at, b := range text {
		if b|0x20 == 'e' && at > 0 && (isDigit(text[at-1]) || text[at-1] == '.') && isHugeExponent(text[:at-1], text[at+1:]) {
			return true
		}
	}
	return false
}

// isHugeExponent reports whether the text around a digit and an e makes a number with an exponent of three
// digits or more. A letter on either side makes it part of a hash instead.
func isHugeExponent(before, after []byte) bool {
	const digits = "0123456789"
	if len(after) > 0 && (after[0] == '-' || after[0] == '+') {
		after = after[1:]
	}
	before, rest := bytes.TrimRight(before, digits), bytes.TrimLeft(after, digits)
	return len(after)-len(rest) >= 3 &&
		(len(before) == 0 || !isLetter(before[len(before)-1])) &&
		(len(rest) == 0 || !isLetter(rest[0]) && rest[0] != '-')
}

func isDigit(b byte) bool { return b >= '0' && b <= '9' }

func isLetter(b byte) bool { return b|0x20 >= 'a' && b|0x20 <= 'z' }

// checkQuantities names the first bad quantity in an object. The decoder's own error has neither the field nor
// the value.
func checkQuantities(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var object any
	if err := decoder.Decode(&object); err != nil {
		return err
	}
	if path, value := findBadQuantity(object, ""); path != "" {
		return fmt.Errorf("%s: %q is not a quantity such as 500m or 16Gi", path[1:], value)
	}
	return nil
}

func isQuantity(text string) bool {
	if hasHugeExponent([]byte(text)) {
		return false
	}
	_, err := resource.ParseQuantity(strings.TrimSpace(text))
	return err == nil
}

var (
	quantityMaps   = []string{"requests", "limits", "capacity", "allocatable", "overhead", "podFixed", "allocatedResources", "max", "min", "default", "defaultRequest"}
	quantityFields = []string{"sizeLimit", "averageValue", "divisor"}
)

func findBadQuantity(value any, path string) (badPath, badValue string) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			if badPath, badValue = findBadQuantity(item, fmt.Sprintf("%s[%d]", path, i)); badPath != "" {
				return badPath, badValue
			}
		}
	case map[string]any:
		holdsQuantities := slices.Contains(quantityMaps, path[strings.LastIndex(path, ".")+1:])
		for _, key := range slices.Sorted(maps.Keys(value)) {
			switch value[key].(type) {
			case string, json.Number:
				if text := fmt.Sprint(value[key]); (holdsQuantities || slices.Contains(quantityFields, key)) && !isQuantity(text) {
					return path + "." + key, text
				}
			}
			if badPath, badValue = findBadQuantity(value[key], path+"."+key); badPath != "" {
				return badPath, badValue
			}
		}
	}
	return "", ""
}
