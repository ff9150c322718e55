package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const (
	finalizer = "compute.example.com/vm-cleanup"
	soon      = 2 * time.Second
	later     = 60 * time.Second
)

type Reconciler struct {
	client.Client
	events   events.EventRecorder
	provider Provider
}

func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	vm := &VirtualMachine{}
	if err := r.Get(ctx, request.NamespacedName, vm); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !vm.DeletionTimestamp.IsZero() {
		return r.tearDown(ctx, vm)
	}
	if before := vm.DeepCopy(); controllerutil.AddFinalizer(vm, finalizer) {
		if err := r.Patch(ctx, vm, client.MergeFrom(before)); err != nil {
			return ctrl.Result{}, err
		}
	}

	machine, err := r.findOrCreate(ctx, vm)
	if err != nil {
		return ctrl.Result{}, err
	}
	if machine == nil {
		machine = &Machine{ID: vm.Status.ID, Phase: "Missing"}
	}
	if machine.Phase == "Provisioning" {
		return ctrl.Result{RequeueAfter: soon}, r.report(ctx, vm, machine)
	}
	if machine.Phase == "Running" {
		if err := r.publish(ctx, vm, machine); err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{RequeueAfter: later}, r.report(ctx, vm, machine)
}

func (r *Reconciler) findOrCreate(ctx context.Context, vm *VirtualMachine) (*Machine, error) {
	if vm.Status.ID != "" {
		return r.provider.Call(ctx, "GET", "/v1/vms/"+vm.Status.ID, "", nil)
	}
	memory, err := resource.ParseQuantity(vm.Spec.Memory)
	if err != nil {
		return nil, err
	}
	return r.provider.Call(ctx, "POST", "/v1/vms", string(vm.UID), map[string]any{
		"name": vm.Name, "image": vm.Spec.Image, "cpu": vm.Spec.CPU, "memoryMiB": memory.Value() >> 20,
	})
}

func (r *Reconciler) tearDown(ctx context.Context, vm *VirtualMachine) (ctrl.Result, error) {
	if vm.Status.ID != "" {
		machine, err := r.provider.Call(ctx, "DELETE", "/v1/vms/"+vm.Status.ID, "", nil)
		if err != nil {
			return ctrl.Result{}, err
		}
		if machine != nil {
			return ctrl.Result{RequeueAfter: soon}, r.report(ctx, vm, machine)
		}
	}
	before := vm.DeepCopy()
	controllerutil.RemoveFinalizer(vm, finalizer)
	return ctrl.Result{}, client.IgnoreNotFound(r.Patch(ctx, vm, client.MergeFrom(before)))
}

// report writes the status if it changed, with an Event for a new phase.
func (r *Reconciler) report(ctx context.Context, vm *VirtualMachine, machine *Machine) error {
	before := vm.DeepCopy()
	vm.Status.Phase, vm.Status.ID, vm.Status.Addresses = machine.Phase, machine.ID, machine.Addresses
	vm.Status.ObservedGeneration = vm.Generation
	ready := metav1.Condition{
		Type: "Ready", Status: metav1.ConditionFalse, ObservedGeneration: vm.Generation,
		Reason: machine.Phase, Message: "The machine is " + machine.Phase + ".",
	}
	if machine.Phase == "Running" {
		ready.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&vm.Status.Conditions, ready)
	if equality.Semantic.DeepEqual(before.Status, vm.Status) {
		return nil
	}
	if err := r.Status().Patch(ctx, vm, client.MergeFrom(before)); err != nil {
		return err
	}
	if before.Status.Phase != machine.Phase {
		r.events.Eventf(vm, nil, corev1.EventTypeNormal, ready.Reason, "Reconcile", "%s", ready.Message)
	}
	return nil
}

// publish makes or repairs the Secret, the Service and the EndpointSlice.
func (r *Reconciler) publish(ctx context.Context, vm *VirtualMachine, machine *Machine) error {
	host, ready := machine.Addresses[0].Address, true
	ensure := func(object client.Object, suffix string, labels map[string]string, fill func()) error {
		object.SetNamespace(vm.Namespace)
		object.SetName(vm.Name + suffix)
		_, err := controllerutil.CreateOrUpdate(ctx, r.Client, object, func() error {
			labels["app.kubernetes.io/managed-by"] = "vmoperator"
			object.SetLabels(labels)
			object.SetAnnotations(map[string]string{"compute.example.com/owner": vm.Namespace + "/" + vm.Name})
			fill()
			// Blocking the owner's deletion would cost the API server one more authorization.
			return controllerutil.SetControllerReference(vm, object, r.Scheme(), controllerutil.WithBlockOwnerDeletion(false))
		})
		return err
	}

	secret, service, slice := &corev1.Secret{}, &corev1.Service{}, &discoveryv1.EndpointSlice{}
	if err := ensure(secret, "-connection", map[string]string{"compute.example.com/secret": "connection"}, func() {
		secret.Data = map[string][]byte{"id": []byte(machine.ID), "host": []byte(host), "port": []byte("22")}
	}); err != nil {
		return err
	}
	if err := ensure(service, "-vm", map[string]string{}, func() {
		service.Spec.ClusterIP = corev1.ClusterIPNone
	}); err != nil {
		return err
	}
	return ensure(slice, "-vm-ipv4", map[string]string{
		discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: "vmoperator",
	}, func() {
		slice.AddressType = discoveryv1.AddressTypeIPv4
		slice.Endpoints = []discoveryv1.Endpoint{
			{Addresses: []string{host}, Conditions: discoveryv1.EndpointConditions{Ready: &ready, Serving: &ready}},
		}
	})
}
