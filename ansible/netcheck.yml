---
# Rolls netcheck out to the groups netcheck_controllers, netcheck_nodes and netcheck_images.
# See docs/install.md, and roles/netcheck/defaults/main.yml for the variables.

- name: Prepare on the control host
  hosts: netcheck_nodes:netcheck_controllers:netcheck_images
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Issue identities and order the racks
      ansible.builtin.import_role:
        name: netcheck
        tasks_from: prepare

# `serial` takes a list of sizes, so each batch is exactly one rack, whatever its size.
- name: Roll out to one rack
  hosts: "{{ hostvars['localhost'].netcheck_order | default('netcheck_nodes') }}"
  serial: "{{ hostvars['localhost'].netcheck_batches | default(0) }}"
  gather_facts: false
  any_errors_fatal: true
  tasks:
    # After an unreachable host, any_errors_fatal ends that batch but lets the next one start.
    - name: Require that earlier racks are complete
      run_once: true # noqa: run-once[task]
      ansible.builtin.assert:
        quiet: true
        that: hostvars['localhost'].netcheck_done | int == hostvars['localhost'].netcheck_order.index(ansible_play_batch[0])
        fail_msg: Stopped, because a host of the previous rack was unreachable.

    # Many clusters log in as root and have no sudo.
    - name: See who is logged in
      ansible.builtin.command: id -u
      become: false
      register: netcheck_login
      check_mode: false
      changed_when: false

    - name: Install or remove
      become: "{{ netcheck_login.stdout_lines | last != '0' }}"
      ansible.builtin.import_role:
        name: netcheck

    - name: Check the rack
      ansible.builtin.import_role:
        name: netcheck
        tasks_from: check

    - name: Count the hosts that are complete
      run_once: true # noqa: run-once[task]
      delegate_to: localhost
      delegate_facts: true
      ansible.builtin.set_fact:
        netcheck_done: "{{ hostvars['localhost'].netcheck_done | int + ansible_play_batch | length }}"
