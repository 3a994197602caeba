package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"unicode"
)

// null is how lines show a value that is not set or not known.
const null = "-"

type member struct {
	name  string
	value json.RawMessage
}

// membersOf keeps the order, which a map would lose.
func membersOf(object json.RawMessage) ([]member, error) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return nil, errors.New("the reply is not a JSON object")
	}
	var members []member
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		var m member
		m.name, _ = name.(string)
		if err := decoder.Decode(&m.value); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	return members, nil
}

// appendFields flattens value. Nested keys are joined with dots, and numbers in a list with commas.
func appendFields(fields []string, key string, value json.RawMessage) (_ []string, err error) {
	var members []member
	var numbers []json.Number
	switch {
	case value[0] == '{':
		members, err = membersOf(value)
	case value[0] != '[':
		return append(fields, Quote(key)+"="+scalar(value)), nil
	case json.Unmarshal(value, &numbers) == nil && len(numbers) > 0:
		return append(fields, Quote(key)+"="+strings.Join(strings.Fields(strings.Trim(string(value), "[]")), "")), nil
	default:
		members, err = elementsOf(value)
	}
	for _, m := range members {
		if fields, err = appendFields(fields, key+"."+m.name, m.value); err != nil {
			break
		}
	}
	return fields, err
}

func elementsOf(array json.RawMessage) (members []member, err error) {
	var elements []json.RawMessage
	err = json.Unmarshal(array, &elements)
	for i, element := range elements {
		members = append(members, member{strconv.Itoa(i), element})
	}
	return members, err
}

func scalar(value json.RawMessage) string {
	var text *string
	switch {
	case json.Unmarshal(value, &text) != nil:
		return string(value)
	case text == nil:
		return null
	default:
		return Quote(*text)
	}
}

// Quote leaves text as it is unless it could pass for something else in a line of fields.
func Quote(text string) string {
	special := func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune(` "=\`, r) }
	if text == "" || text == null || strings.ContainsFunc(text, special) {
		return strconv.Quote(text)
	}
	return text
}

// Printable makes one harmless line of a message.
func Printable(message string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(message, "\n", "; "))
}
