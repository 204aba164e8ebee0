package main

import (
	"encoding/json"
	"fmt"
	"os"
)

// show prints a command's result: the answer as one line of JSON, or else the text.
func show(asJSON bool, answer any, text string) error {
	if asJSON {
		return json.NewEncoder(os.Stdout).Encode(answer)
	}
	_, err := fmt.Println(text)
	return err
}
