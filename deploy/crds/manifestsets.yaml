# Generated from operator/applygate/model by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: manifestsets.applygate.dev
spec:
  group: applygate.dev
  scope: Namespaced
  names:
    kind: ManifestSet
    plural: manifestsets
    singular: manifestset
    shortNames:
    - mset
    categories:
    - applygate
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Total
      type: integer
      jsonPath: .status.summary.total
    - name: Applied
      type: integer
      jsonPath: .status.summary.applied
    - name: Failed
      type: integer
      jsonPath: .status.summary.failed
    - name: Healthy
      type: integer
      jsonPath: .status.summary.healthy
    - name: Stalled
      type: string
      jsonPath: .status.conditions[?(@.type=="Stalled")].status
    - name: Revision
      type: string
      jsonPath: .status.revision
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    schema:
      openAPIV3Schema:
        type: object
        description: Applies manifests, and keeps each failure in its status until an apply fixes it.
        required:
        - spec
        properties:
          spec:
            description: What is wanted.
            properties:
              manifests:
                description: Inline objects. Client-side `kubectl apply` strips their nulls; text keeps them.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              manifestsYaml:
                maxLength: 786432
                type: string
                description: YAML or JSON text, read as kubectl reads a file. For more than 768 KiB, use `applygate
                  pack`.
              manifestsFrom:
                description: ConfigMaps and Secrets that hold such text, plain or gzipped. A change to one is applied
                  at once.
                items:
                  description: A ConfigMap or a Secret that holds manifests.
                  properties:
                    kind:
                      description: Where the text is kept. Text from a Secret never appears in status, Events or
                        logs.
                      enum:
                      - ConfigMap
                      - Secret
                      type: string
                    name:
                      description: The name of the ConfigMap or Secret, in the set's namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    key:
                      maxLength: 253
                      type: string
                      description: 'The key to read. Default: every key, in name order.'
                    digest:
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                      description: The SHA-256 of the stored bytes. While they differ, the set waits as SourceNotReady.
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 512
                type: array
              patches:
                description: Patches, as in kustomize, applied in order.
                items:
                  description: A change that is made to the manifests before they are applied.
                  properties:
                    target:
                      description: The objects to patch. A strategic merge patch without one names its own object.
                      properties:
                        group:
                          type: string
                          description: The API group, as a regular expression.
                        version:
                          type: string
                          description: The API version, as a regular expression.
                        kind:
                          type: string
                          description: The kind, as a regular expression. A health check also takes kubectl's names,
                            such as `deploy`.
                        name:
                          type: string
                          description: The name, as a regular expression.
                        namespace:
                          type: string
                          description: The namespace, as a regular expression.
                        labelSelector:
                          type: string
                          description: A label selector, such as `app=web,tier!=cache`.
                        annotationSelector:
                          type: string
                          description: A selector on annotations, written like a label selector.
                      type: object
                    patch:
                      description: A strategic merge patch or a JSON 6902 patch, as YAML or JSON.
                      type: string
                  required:
                  - patch
                  type: object
                maxItems: 512
                type: array
              targetNamespace:
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                description: 'The namespace of namespaced objects that name none. Default: the set''s own.'
              serviceAccountName:
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
                description: The service account of this namespace that the set acts as. Without one, the set acts
                  as the user applygate:default, and only on namespaced objects in its own namespace.
              revision:
                maxLength: 253
                type: string
                description: Free text that names the release. A new revision reruns the Jobs marked applygate.dev/rerun.
              dependsOn:
                description: Nothing is applied until these are Ready for their current generation.
                items:
                  description: A set or a gate that must be Ready before this set applies anything.
                  properties:
                    kind:
                      description: The kind of the resource to wait for.
                      enum:
                      - ManifestSet
                      - WaitGate
                      type: string
                    name:
                      description: The name of the resource.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    namespace:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      description: 'The namespace of the resource. Default: the set''s own. Another namespace needs
                        serviceAccountName.'
                    sameRevision:
                      description: 'Also wait until the resource is Ready for this set''s `revision`. Default: false.'
                      type: boolean
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 64
                type: array
              healthChecks:
                description: Checks that replace the built-in health of matching objects.
                items:
                  description: A check that replaces the built-in health of some objects.
                  properties:
                    target:
                      description: The objects whose built-in health this replaces. The first check that matches
                        wins.
                      properties:
                        group:
                          type: string
                          description: The API group, as a regular expression.
                        version:
                          type: string
                          description: The API version, as a regular expression.
                        kind:
                          type: string
                          description: The kind, as a regular expression. A health check also takes kubectl's names,
                            such as `deploy`.
                        name:
                          type: string
                          description: The name, as a regular expression.
                        namespace:
                          type: string
                          description: The namespace, as a regular expression.
                        labelSelector:
                          type: string
                          description: A label selector, such as `app=web,tier!=cache`.
                        annotationSelector:
                          type: string
                          description: A selector on annotations, written like a label selector.
                      type: object
                    for:
                      description: 'What makes the object healthy, written as in a WaitGate. Default: healthy.'
                      maxLength: 4096
                      type: string
                      x-kubernetes-validations:
                      - message: must be condition=TYPE[=STATUS], jsonpath=PATH[=VALUE], cel=EXPRESSION, create,
                          delete or healthy
                        rule: self.matches(r'(?is)^\s*((create|delete|healthy)\s*|(condition|jsonpath|cel)=.*\S.*)$')
                    failWhen:
                      maxLength: 4096
                      type: string
                      x-kubernetes-validations:
                      - message: must be condition=TYPE[=STATUS], jsonpath=PATH[=VALUE], cel=EXPRESSION, create,
                          delete or healthy
                        rule: self.matches(r'(?is)^\s*((create|delete|healthy)\s*|(condition|jsonpath|cel)=.*\S.*)$')
                      description: What makes the object Failed.
                  required:
                  - target
                  type: object
                maxItems: 64
                type: array
              drift:
                description: What to do when live objects are changed by others.
                properties:
                  mode:
                    default: Repair
                    description: Repair applies the object again, Report only sets the Drifted condition, Ignore
                      does neither.
                    enum:
                    - Repair
                    - Report
                    - Ignore
                    type: string
                  additions:
                    enum:
                    - Report
                    - Remove
                    - Ignore
                    type: string
                    description: What to do about fields and list entries that a person added with kubectl. Report,
                      the default, shows them in the Drifted condition. Remove also removes them, if the mode is
                      Repair.
                  ignore:
                    description: Fields that are set when the object is created, then left to others.
                    items:
                      description: Fields of some objects whose changes do not count as drift.
                      properties:
                        target:
                          description: 'The objects that the paths apply to. Default: all.'
                          properties:
                            group:
                              type: string
                              description: The API group, as a regular expression.
                            version:
                              type: string
                              description: The API version, as a regular expression.
                            kind:
                              type: string
                              description: The kind, as a regular expression. A health check also takes kubectl's
                                names, such as `deploy`.
                            name:
                              type: string
                              description: The name, as a regular expression.
                            namespace:
                              type: string
                              description: The namespace, as a regular expression.
                            labelSelector:
                              type: string
                              description: A label selector, such as `app=web,tier!=cache`.
                            annotationSelector:
                              type: string
                              description: A selector on annotations, written like a label selector.
                          type: object
                        paths:
                          description: JSONPaths, such as `.spec.replicas`.
                          items:
                            maxLength: 1024
                            type: string
                          maxItems: 64
                          minItems: 1
                          type: array
                      required:
                      - paths
                      type: object
                    maxItems: 64
                    type: array
                type: object
              timeout:
                default: 10m
                description: How long each wave may take, from when it began or the set last stopped being Ready.
                maxLength: 64
                pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$
                type: string
              prune:
                default: true
                description: Delete the objects that leave the spec. When false, they are orphaned instead.
                type: boolean
              maxPrune:
                minimum: 0
                pattern: ^((100|[0-9]{1,2})%|[0-9]{1,9})$
                x-kubernetes-int-or-string: true
                description: 'How much one release may delete: a share of the last good release''s objects, such
                  as 50% (the default), or a number. Three objects are always allowed. A release that would delete
                  more is refused.'
              deletionPolicy:
                default: Delete
                description: What happens to the objects when the set is deleted.
                enum:
                - Delete
                - Orphan
                type: string
              allowEmpty:
                default: false
                description: Accept a render with no objects, which prunes everything.
                type: boolean
              adopt:
                default: false
                description: Take over objects that kubectl, Helm, Flux, Argo CD or anyone else has made. Their
                  fields that the manifest lacks are removed.
                type: boolean
              preflight:
                default: false
                description: Dry-run every change first, and change nothing if any is refused.
                type: boolean
              suspend:
                default: false
                description: Keep observing, but write no object.
                type: boolean
              keepReleases:
                description: How many good releases are stored for a rollback. The default is 5, and 0 stores none.
                maximum: 100
                minimum: 0
                type: integer
              onFailure:
                enum:
                - Stay
                - Rollback
                type: string
                description: What becomes of a release that fails. With Stay, the default, it stays as it is. With
                  Rollback, the set goes back to the last release that succeeded, and goes on reporting the failure.
              helmHooks:
                items:
                  enum:
                  - delete
                  - test
                  type: string
                maxItems: 8
                type: array
                description: 'The Helm hooks to run besides those of installs and upgrades. With test, a release
                  is Ready only once its tests have passed. With delete, pre-delete and post-delete hooks run when
                  the set is deleted. Default: [delete].'
            type: object
          status:
            description: What was found.
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status describes; -1 until the operator has seen the resource.
              specHash:
                type: string
                description: That generation and a hash of its spec. A next generation that only drops defaults
                  restarts nothing.
              lastHandledRequest:
                type: string
                description: The last value of the annotation applygate.dev/requested-at that was acted on.
              conditions:
                items:
                  description: One aspect of the resource's state, in Kubernetes' standard form.
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, in one word for scripts.
                      type: string
                    message:
                      description: The cause, in a sentence for people.
                      type: string
                    observedGeneration:
                      type: integer
                      description: The generation that the condition describes.
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                description: Ready, and kstatus's Reconciling and Stalled while they are True. A set also has Applied
                  and Healthy, and Drifted while live objects differ.
              waitingSince:
                format: date-time
                type: string
                description: When the wait that `timeout` limits began. Absent while Ready.
              observedUID:
                type: string
                description: The UID of the set that this status describes. Another UID means that the set was restored
                  from a backup.
              orphaning:
                type: boolean
                description: 'While the set is being deleted: whether its objects are orphaned although deletionPolicy
                  is Delete, as they are after `--cascade=orphan`.'
              revision:
                type: string
                description: The last revision that became Ready.
              observedSources:
                items:
                  description: The version of a ConfigMap or Secret that the operator has read.
                  properties:
                    kind:
                      description: The kind of the source.
                      enum:
                      - ConfigMap
                      - Secret
                      type: string
                    name:
                      description: The name of the source.
                      type: string
                    resourceVersion:
                      type: string
                      description: The resourceVersion that was read. Absent if the source did not exist.
                  required:
                  - kind
                  - name
                  type: object
                type: array
                description: The versions that this status describes, of the sources in manifestsFrom that have
                  no digest.
              sharedRevisionWith:
                items:
                  type: string
                type: array
                description: The dependencies that had the set's revision at its last success. A new generation
                  with another revision than theirs gives them 30 s to follow.
              wave:
                type: string
                description: 'The wave that the set is waiting for: a number, or one such as pre/N for Helm''s hooks.'
              installed:
                type: boolean
                description: True once a release has succeeded, or if the set found its objects there. Upgrade hooks
                  then run in place of install hooks.
              deletion:
                description: The stage of the deletion of a set that has delete hooks.
                properties:
                  stage:
                    description: PreDelete and PostDelete run hooks, Objects removes the objects, and Cleanup removes
                      what is left.
                    enum:
                    - PreDelete
                    - Objects
                    - PostDelete
                    - Cleanup
                    type: string
                  since:
                    description: When that stage began.
                    format: date-time
                    type: string
                required:
                - stage
                - since
                type: object
              packed:
                description: What is needed to delete the old sources that `applygate pack` wrote.
                properties:
                  marks:
                    items:
                      type: string
                    type: array
                    description: The values of applygate.dev/packed-for that belong to this spec or to an earlier
                      spec.
                  untidySince:
                    format: date-time
                    type: string
                    description: When the spec changed. Absent once the sources of earlier releases have been deleted.
                type: object
              summary:
                description: Counts of objects.
                properties:
                  total:
                    description: Objects in the spec.
                    type: integer
                  applied:
                    description: Objects that are applied as the spec has them.
                    type: integer
                  failed:
                    description: Objects whose last apply failed.
                    type: integer
                  skipped:
                    description: Objects that wait for a failed one.
                    type: integer
                  healthy:
                    description: Objects whose health is Current.
                    type: integer
                  omitted:
                    description: Objects that did not fit in `objects`. The inventory has them all.
                    type: integer
                  drifted:
                    type: integer
                    description: Objects that differ from the spec, if any.
                  pruning:
                    type: integer
                    description: Objects that have left the spec and are not gone yet, if any.
                  unjudged:
                    type: integer
                    description: Healthy objects whose health no rule could judge, if any.
                required:
                - total
                - applied
                - failed
                - skipped
                - healthy
                - omitted
                type: object
              objects:
                items:
                  description: 'One object of the set: the result of its last apply, and its health.'
                  properties:
                    apiVersion:
                      description: The object's API version.
                      type: string
                    kind:
                      description: The object's kind.
                      type: string
                    namespace:
                      type: string
                      description: The object's namespace, if it has one.
                    name:
                      description: The object's name.
                      type: string
                    apply:
                      description: Written by an apply attempt, and by nothing else.
                      properties:
                        state:
                          description: How the last attempt ended.
                          enum:
                          - Pending
                          - Applied
                          - Failed
                          - Skipped
                          type: string
                        reason:
                          type: string
                          description: Invalid, Immutable, AdmissionDenied, OwnedByOther, WouldLoseData, Forbidden,
                            UnknownKind, NamespaceNotFound, Unavailable or DependencyFailed.
                        since:
                          format: date-time
                          type: string
                          description: When the apply first failed for this reason.
                        message:
                          type: string
                          description: The API server's error message. A long message loses its middle.
                        retryError:
                          type: string
                          description: Why the last retry did not get an answer from the API server. The earlier
                            error still stands.
                        fields:
                          items:
                            description: An immutable field whose live value is not the desired one.
                            properties:
                              path:
                                description: The field. A dot in a key is written `\.`.
                                type: string
                              live:
                                type: string
                                description: The live value, as JSON text. Absent if the live object lacks the field.
                              desired:
                                type: string
                                description: The desired value, as JSON text. Absent if the manifest lacks the field.
                            required:
                            - path
                            type: object
                          type: array
                          description: The immutable fields that are in the way.
                      required:
                      - state
                      type: object
                    health:
                      description: Written by observation, and by nothing else. Absent while there is nothing to
                        observe.
                      properties:
                        state:
                          description: The health of the live object.
                          enum:
                          - Current
                          - InProgress
                          - Failed
                          - Terminating
                          - NotFound
                          - Unknown
                          type: string
                        message:
                          type: string
                          description: The cause, as the object's status or Events give it.
                      required:
                      - state
                      type: object
                    prune:
                      type: string
                      description: 'Present once the object has left the spec: what its deletion waits for.'
                  required:
                  - apiVersion
                  - kind
                  - name
                  - apply
                  type: object
                type: array
                description: 'Detail for people: failures first, then the unhealthy. At most 100 objects and 128
                  KiB.'
              inventory:
                items:
                  type: string
                type: array
                description: Every object, one line each. `applygate status` prints it as a table.
              unsearched:
                type: string
                description: Why the search for the objects of a lost inventory is incomplete. The search is retried.
              history:
                items:
                  description: 'One version of the set: a revision, and the objects that were rendered for it.'
                  properties:
                    number:
                      description: Counts the releases of this set, from 1.
                      type: integer
                    revision:
                      type: string
                      description: The release's `spec.revision`.
                    digest:
                      type: string
                      description: A hash of the revision and the rendered objects. Absent if they never rendered.
                    time:
                      description: When the release began.
                      format: date-time
                      type: string
                    outcome:
                      description: How the release ended.
                      enum:
                      - Progressing
                      - Succeeded
                      - Failed
                      - Superseded
                      type: string
                    event:
                      enum:
                      - Install
                      - Upgrade
                      type: string
                      description: Which of Helm's hooks the release runs. Absent if it has no hooks, or if applygate
                        0.1.0 began it.
                    rulesVersion:
                      type: integer
                      description: The version of applygate's rules that the release began under. Absent if 0.2.0
                        or earlier began it.
                    hasDeleteHooks:
                      type: boolean
                      description: True if the release has hooks to run when the set is deleted.
                    message:
                      type: string
                      description: Why the release failed.
                    changeCause:
                      type: string
                      description: The value of the set's annotation kubernetes.io/change-cause that came with this
                        release.
                    contentDigest:
                      type: string
                      description: A hash of the rendered objects alone.
                    changes:
                      description: What the release created, changed and pruned. Absent if applygate 0.2.0 or earlier
                        began it.
                      properties:
                        created:
                          items:
                            type: string
                          type: array
                          description: The objects that it created.
                        changed:
                          items:
                            type: string
                          type: array
                          description: The objects that it updated, or deleted and created again.
                        pruned:
                          items:
                            type: string
                          type: array
                          description: The objects that it deleted.
                        omitted:
                          type: integer
                          description: 'How many more there are. At most 30 are listed: Secrets and CRDs first,
                            then deletions and images.'
                      type: object
                    sha256:
                      type: string
                      description: The hash of the release's archive, while the release is stored for a rollback.
                    wrote:
                      type: boolean
                      description: True if the release has written to objects, and has neither succeeded nor been
                        rolled back since.
                    rolledBackTo:
                      type: integer
                      description: The release that this release was rolled back to, unless this release has succeeded
                        since.
                    rolledBackBy:
                      type: string
                      description: Who asked for that rollback, as the request states it, or onFailure.
                    rollbackCause:
                      type: string
                      description: The --change-cause of that rollback.
                  required:
                  - number
                  - time
                  - outcome
                  type: object
                type: array
                description: 'The last releases, newest first: five, or as many as keepReleases, and each release
                  that is stored.'
              lastHandledChangeCause:
                type: string
                description: The last value of the annotation kubernetes.io/change-cause that a release has taken.
              rolledBackTo:
                type: integer
                description: The number of the release in `history` that runs in place of the spec's.
              rollback:
                description: How that rollback is doing.
                properties:
                  automatic:
                    type: boolean
                    description: True if onFailure started the rollback.
                  cause:
                    type: string
                    description: Why the spec's own release was not Ready when the rollback began.
                  specHash:
                    description: A hash of the spec when the rollback began.
                    type: string
                  contentDigest:
                    type: string
                    description: A hash of the spec's objects when the rollback began. Other objects end the rollback.
                  effects:
                    type: string
                    description: The Secrets that the rollback changes back, and the CRDs that it leaves as they
                      are.
                  state:
                    description: Succeeded while the earlier release is applied and healthy, and Failed while that
                      release is stalled.
                    enum:
                    - Progressing
                    - Succeeded
                    - Failed
                    type: string
                  reason:
                    description: The reason that Ready would have, if the earlier release were the spec's.
                    type: string
                  message:
                    description: The message that goes with the reason.
                    type: string
                  succeededAt:
                    format: date-time
                    type: string
                    description: When the rollback first succeeded.
                required:
                - specHash
                - state
                - reason
                - message
                type: object
              lastHandledRollback:
                type: string
                description: The last value of the annotation applygate.dev/rollback-to that was acted on.
              rollbackError:
                type: string
                description: Why that request was refused, if it was.
            type: object
            default:
              observedGeneration: -1
            x-kubernetes-map-type: atomic
