// Package strictargs decodes plugin args and reports every fault by its field path. The JSON
// decoders stop at the first value of a wrong type, and leave list indexes out of its path.
package strictargs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// Decode reads the args that the framework hands to a plugin factory over the defaults in into.
// Keys that are absent, null or faulty keep their default, so the caller can go on to validate the
// rest. T is a struct whose fields have json tags.
func Decode[T any](obj runtime.Object, path *field.Path, into *T) field.ErrorList {
	if obj == nil {
		return nil
	}
	unknown, ok := obj.(*runtime.Unknown)
	if !ok {
		return field.ErrorList{field.InternalError(path, fmt.Errorf("args are a %T, not JSON or YAML", obj))}
	}
	if unknown == nil || len(unknown.Raw) == 0 {
		return nil
	}
	raw, err := yaml.YAMLToJSONStrict(unknown.Raw)
	if err != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
	}
	return decode(withoutTypeMeta(raw), path, reflect.ValueOf(into).Elem())
}

// withoutTypeMeta drops apiVersion and kind, which args may carry as upstream's do.
func withoutTypeMeta(raw json.RawMessage) json.RawMessage {
	var object map[string]json.RawMessage
	if json.Unmarshal(raw, &object) != nil {
		return raw
	}
	delete(object, "apiVersion")
	delete(object, "kind")
	trimmed, err := json.Marshal(object)
	if err != nil {
		return raw
	}
	return trimmed
}

func decode(raw json.RawMessage, path *field.Path, into reflect.Value) field.ErrorList {
	if bytes.Equal(raw, []byte("null")) {
		return nil
	}
	if _, custom := into.Addr().Interface().(json.Unmarshaler); custom {
		return decodeLeaf(raw, path, into)
	}
	switch into.Kind() {
	case reflect.Pointer:
		target := reflect.New(into.Type().Elem())
		errs := decode(raw, path, target.Elem())
		if len(errs) == 0 || errs[0].Field != path.String() {
			into.Set(target)
		}
		return errs
	case reflect.Struct:
		return decodeStruct(raw, path, into)
	case reflect.Map:
		return decodeMap(raw, path, into)
	case reflect.Slice:
		return decodeSlice(raw, path, into)
	default:
		return decodeLeaf(raw, path, into)
	}
}

func decodeStruct(raw json.RawMessage, path *field.Path, into reflect.Value) field.ErrorList {
	var object map[string]json.RawMessage
	if json.Unmarshal(raw, &object) != nil {
		return wrongType(raw, path, "must be an object")
	}
	fields := map[string]reflect.Value{}
	for _, f := range reflect.VisibleFields(into.Type()) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = into.FieldByIndex(f.Index)
		}
	}
	var errs field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(object)) {
		target, known := fields[key]
		if !known {
			names := strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
			errs = append(errs, field.Forbidden(path.Child(key), "unknown field; the fields are "+names))
			continue
		}
		errs = append(errs, decode(object[key], path.Child(key), target)...)
	}
	return errs
}

func decodeMap(raw json.RawMessage, path *field.Path, into reflect.Value) field.ErrorList {
	var object map[string]json.RawMessage
	if json.Unmarshal(raw, &object) != nil {
		return wrongType(raw, path, "must be an object")
	}
	into.Set(reflect.MakeMap(into.Type()))
	var errs field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(object)) {
		value := reflect.New(into.Type().Elem()).Elem()
		errs = append(errs, decode(object[key], path.Child(key), value)...)
		into.SetMapIndex(reflect.ValueOf(key).Convert(into.Type().Key()), value)
	}
	return errs
}

func decodeSlice(raw json.RawMessage, path *field.Path, into reflect.Value) field.ErrorList {
	var items []json.RawMessage
	if json.Unmarshal(raw, &items) != nil {
		return wrongType(raw, path, "must be a list")
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	var errs field.ErrorList
	for i, item := range items {
		errs = append(errs, decode(item, path.Index(i), into.Index(i))...)
	}
	return errs
}

func decodeLeaf(raw json.RawMessage, path *field.Path, into reflect.Value) field.ErrorList {
	err := strictjson.UnmarshalCaseSensitivePreserveInts(raw, into.Addr().Interface())
	if err == nil {
		return nil
	}
	if typeErr := new(json.UnmarshalTypeError); errors.As(err, &typeErr) {
		return wrongType(raw, path, "must be of type "+typeErr.Type.Kind().String())
	}
	return wrongType(raw, path, err.Error())
}

func wrongType(raw json.RawMessage, path *field.Path, detail string) field.ErrorList {
	return field.ErrorList{field.TypeInvalid(path, raw, detail)}
}
