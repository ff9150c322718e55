package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"slices"
)

var groupVersion = schema.GroupVersion{Group: "compute.example.com", Version: "v1"}

// VirtualMachine has only the fields that this operator uses, so it is patched and never updated.
type VirtualMachine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status,omitempty"`
}

type Spec struct {
	Image  string `json:"image"`
	CPU    int    `json:"cpu"`
	Memory string `json:"memory"`
}

type Address struct {
	Type    string `json:"type"`
	Address string `json:"address"`
}

type Status struct {
	Phase              string             `json:"phase,omitempty"`
	ID                 string             `json:"id,omitempty"`
	Addresses          []Address          `json:"addresses,omitempty"`
	ObservedGeneration int64              `json:"observedGeneration"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

type VirtualMachineList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []VirtualMachine `json:"items"`
}

func (vm *VirtualMachine) DeepCopy() *VirtualMachine {
	out := *vm
	vm.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Status.Addresses = slices.Clone(vm.Status.Addresses)
	out.Status.Conditions = slices.Clone(vm.Status.Conditions)
	return &out
}

func (vm *VirtualMachine) DeepCopyObject() runtime.Object { return vm.DeepCopy() }

func (list *VirtualMachineList) DeepCopyObject() runtime.Object {
	out := *list
	out.Items = make([]VirtualMachine, len(list.Items))
	for i := range list.Items {
		out.Items[i] = *list.Items[i].DeepCopy()
	}
	return &out
}
