// A program that links quickly.
package main

func main() {}
