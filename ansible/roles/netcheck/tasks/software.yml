---
# dpkg and rpm are called directly: they work in an image and never look for a repository.
- name: Install the package
  when: netcheck_format != 'binary'
  vars:
    netcheck_staged: /var/cache/netcheck.{{ netcheck_format }}
  block:
    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ netcheck_source }}"
        dest: "{{ netcheck_root }}{{ netcheck_staged }}"
        mode: "0644"

    - name: Run the package manager
      ansible.builtin.command:
        argv: "{{ netcheck_chroot + netcheck_installers[netcheck_format] + [netcheck_staged] }}"
      changed_when: true

  always:
    - name: Remove the copy
      ansible.builtin.file:
        path: "{{ netcheck_root }}{{ netcheck_staged }}"
        state: absent

- name: Install the binary
  when: netcheck_format == 'binary'
  block:
    - name: Add the agent's user
      ansible.builtin.command:
        argv: "{{ netcheck_chroot + 'useradd --system --user-group --no-create-home --home-dir / --shell /sbin/nologin netcheck'.split() }}"
      when: not netcheck_found.gid
      changed_when: true

    - name: Make the wrapper's folder
      ansible.builtin.file:
        path: "{{ netcheck_root }}{{ netcheck_wrapper | dirname }}"
        state: directory
        mode: "0755"
      when: netcheck_wrapper | dirname not in netcheck_found.paths

    - name: Copy what a package would hold
      ansible.builtin.copy:
        src: "{{ item.source }}"
        dest: "{{ netcheck_root }}{{ item.path }}"
        owner: "0"
        mode: "{{ item.mode }}"
      loop:
        - { source: "{{ netcheck_source }}", path: /usr/bin/netcheck, mode: "0755" }
        - { source: netcheck-prolog, path: "{{ netcheck_wrapper }}", mode: "0755" }
        - { source: netcheck-health, path: /usr/libexec/netcheck/netcheck-health, mode: "0755" }
        - { source: netcheck-agent.service, path: "{{ netcheck_unit }}", mode: "0644" }
        - { source: netcheck-watch.service, path: "{{ netcheck_watch_unit }}", mode: "0644" }
      loop_control:
        label: "{{ item.path }}"

- name: Survey the host again
  ansible.builtin.command:
    argv: "{{ netcheck_survey_argv }}"
    stdin: "{{ lookup('file', 'survey.sh') }}"
  register: netcheck_resurvey
  check_mode: false
  changed_when: false
